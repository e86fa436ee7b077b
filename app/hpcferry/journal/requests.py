"""A request as the journal holds it."""

import json

from hpcferry.model import json_values
from hpcferry.model.jobs.request import Request


def encode(request: Request) -> str:
    return json.dumps(json_values.flatten(request))


def decode(text: str) -> Request | None:
    """Returns the stored request, or None if it cannot be read.

    An unknown field also gives None. Such a field may protect data, so it must not be ignored.
    """
    try:
        request: Request = json_values.revive(Request, json.loads(text))
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
    return request if request and request.sources else None
