"""Signs requests with botocore's signer, by the store's clock rather than ours."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, urlsplit

from botocore.auth import UNSIGNED_PAYLOAD, S3SigV4Auth, S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

_ALGORITHM = "AWS4-HMAC-SHA256"


@dataclass(frozen=True)
class Keys:
    access_key: str
    secret_key: str = field(repr=False)
    session_token: str = field(default="", repr=False)


def with_query(url: str, query: Mapping[str, str | bytes]) -> str:
    pairs = (f"{name}={quote(value, safe='')}" for name, value in query.items())
    return f"{url}?{'&'.join(pairs)}" if query else url


class _HeaderAuth(S3SigV4Auth):
    """Takes the headers as a plain dictionary. botocore's own class for them doubles the cost of a request."""

    def headers_to_sign(self, request: Any) -> Any:
        return {name.lower(): value for name, value in request.headers.items()}

    def canonical_headers(self, headers_to_sign: Any) -> str:
        return "\n".join(f"{name}:{' '.join(value.split())}" for name, value in sorted(headers_to_sign.items()))


class Signer:
    """Calls the steps of botocore's signers one by one, since `add_auth` uses our clock and hashes the body again."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._credentials = Credentials(keys.access_key, keys.secret_key)

    def headers(
        self, method: str, url: str, headers: Mapping[str, str], sha256: bytes, region: str, now: float
    ) -> dict[str, str]:
        """Returns all headers of the signed request. Without `sha256`, the signature does not cover the body."""
        signed = {**headers, "X-Amz-Date": _stamp(now), "X-Amz-Content-SHA256": sha256.hex() or UNSIGNED_PAYLOAD}
        if self._keys.session_token:
            signed["X-Amz-Security-Token"] = self._keys.session_token
        auth, context = _HeaderAuth(self._credentials, "s3", region), {"timestamp": signed["X-Amz-Date"]}
        with_host = signed | {"host": urlsplit(url).netloc}
        request: Any = SimpleNamespace(method=method, url=url, headers=with_host, params=None, context=context)
        signature = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
        names = auth.signed_headers(auth.headers_to_sign(request))
        signed["Authorization"] = (
            f"{_ALGORITHM} Credential={auth.scope(request)}, SignedHeaders={names}, Signature={signature}"
        )
        return signed

    def presigned_url(
        self, method: str, url: str, headers: Mapping[str, str], region: str, now: float, seconds: int
    ) -> str:
        """Returns a URL with which anyone can make this one request for `seconds`, if they send the same `headers`."""
        auth, request = S3SigV4QueryAuth(self._credentials, "s3", region), AWSRequest(method, url, dict(headers))
        request.context["timestamp"] = _stamp(now)
        query = {
            "X-Amz-Algorithm": _ALGORITHM,
            "X-Amz-Credential": auth.scope(request),
            "X-Amz-Date": _stamp(now),
            "X-Amz-Expires": str(seconds),
            "X-Amz-SignedHeaders": auth.signed_headers(auth.headers_to_sign(request)),
        }
        if self._keys.session_token:
            query["X-Amz-Security-Token"] = self._keys.session_token
        request.url = f"{url}{'&' if '?' in url else '?'}{with_query('', query)[1:]}"
        signature = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
        return f"{request.url}&X-Amz-Signature={signature}"


def _stamp(now: float) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
