"""Pieces for the faults that the relay puts into a real store's answers."""

import hashlib
import itertools
import time

from hpcferry.endpoints.s3.signing import Keys, Signer
from tests.rig.http_proxy import Answer
from tests.rig.store_servers import KEYS


def refusal(status, code, **headers):
    return Answer(status, f"<Error><Code>{code}</Code><Message>Injected.</Message></Error>".encode(), headers)


def is_ours(request):
    """Whether the request is about a marker or a trial file."""
    return ".hpcferry-" in request.path


def is_part(request):
    return request.method == "PUT" and "partNumber" in request.query and not request.path.endswith(".probe")


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.query


def is_listing(request):
    return request.method == "GET" and "delimiter" in request.query


def part_numbers(proxy):
    return sorted(int(request.query["partNumber"]) for request in proxy.requests if is_part(request))


def first_times(count, applies, fault):
    """Returns a fault that strikes only the first `count` requests that it applies to."""
    seen = itertools.count()
    return lambda request: fault(request) if applies(request) and next(seen) < count else None


def sign_again(request, *, without=(), **changes):
    """Signs a changed request, with the true digest of its body. So the store accepts whatever the body now is."""
    dropped = ("authorization", "host", "user-agent", "x-amz-date", "x-amz-content-sha256", *without)
    headers = {name: value for name, value in (request.headers | changes).items() if name not in dropped}
    host, sha256 = request.headers["host"], hashlib.sha256(request.body).digest()
    signed = Signer(Keys(*KEYS)).headers(
        request.method, f"http://{host}{request.target}", headers, sha256, "us-east-1", time.time()
    )
    request.headers = {name.lower(): value for name, value in signed.items()} | {"host": host}


def flip_a_byte(request):
    request.body = bytes([request.body[0] ^ 1]) + request.body[1:]
