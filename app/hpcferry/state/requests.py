"""A request as the journal holds it."""

import json

from hpcferry.core.jobs import Request
from hpcferry.state import plain


def encode(request: Request) -> str:
    return json.dumps(plain.flatten(request))


def decode(text: str) -> Request:
    request: Request = plain.revive(Request, json.loads(text))
    return request
