"""A request as the journal holds it."""

import json

from hpcferry.core.jobs import Request
from hpcferry.state import plain


def encode(request: Request) -> str:
    return json.dumps(plain.flatten(request))


def decode(text: str) -> Request | None:
    """None if it cannot be read. A field that we do not know may be one that protects data, so it is not ignored."""
    try:
        request: Request = plain.revive(Request, json.loads(text))
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
    return request if request and request.sources else None
