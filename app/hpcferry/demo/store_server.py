"""A small S3 server on loopback, which serves only the holder of this run's keys."""

import contextlib
import datetime
import errno
import hmac
import ipaddress
import re
import secrets
import socket
import socketserver
import ssl
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import parse_qsl, unquote
from xml.etree.ElementTree import ParseError

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hpcferry.demo.store_calls import StoreCalls, StoreReply, StoreRequest, document
from hpcferry.demo.store_objects import Objects, StoreRefusal, chunks_of

_HOST = "127.0.0.1"
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/\d+/(?P<region>[^/]*)/s3/aws4_request, ?"
    r"SignedHeaders=(?P<names>[^,]+), ?Signature=(?P<signature>[0-9a-f]+)"
)


class StoreServer(socketserver.ThreadingTCPServer):
    request_queue_size = 256  # a job opens many connections at once

    def __init__(self, folder: Path) -> None:
        super().__init__((_HOST, 0), _Handler)
        folder.mkdir()
        self.url = f"https://{_HOST}:{self.server_address[1]}"
        self.access_key, self.secret_key = "PRACTICEKEY", secrets.token_urlsafe(30)
        self.ca_file = folder / "certificate.pem"
        self.objects = Objects(folder / "objects")
        self.lock = threading.Lock()
        self._tls = _new_certificate(self.ca_file, folder / "key.pem")
        self._connections: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.1,), name="practice store", daemon=True).start()

    def get_request(self) -> tuple[socket.socket, Any]:
        plain, address = super().get_request()
        connection = self._tls.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
        self._connections.add(connection)
        return connection, address

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def close(self) -> None:
        """Ends all connections and waits for their threads, so that none writes while the folder is removed."""
        self.shutdown()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # TLS stays on for the thread that uses it
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: StoreServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(OSError, StoreRefusal):  # the client has gone, or does not trust the certificate
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Does nothing, since the requests would fill the user's terminal."""

    def _serve(self) -> None:
        try:
            reply = self._reply()
        except StoreRefusal as refusal:
            reply = document("Error", [("Code", refusal.code)], refusal.status)
        with reply.data or contextlib.nullcontext():
            headers = {"Content-Length": str(len(reply.document)), **reply.headers}
            self.send_response(reply.status)
            for name, value in (headers | ({"Connection": "close"} if self.close_connection else {})).items():
                self.send_header(name, value)
            self.end_headers()
            if reply.data:
                self.wfile.writelines(chunks_of(reply.data, int(headers["Content-Length"])))
            elif self.command != "HEAD":
                self.wfile.write(reply.document)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _reply(self) -> StoreReply:
        path, _, query = self.path.partition("?")
        bucket, _, key = unquote(path)[1:].partition("/")
        wants_to_close, self.close_connection = self.close_connection, True  # until the whole body has been read
        try:
            self._require_signature()
            if "Transfer-Encoding" in self.headers:
                raise StoreRefusal(411, "MissingContentLength")
            size = int(self.headers.get("Content-Length", 0))
            body = self.server.objects.write(chunks_of(cast(BinaryIO, self.rfile), size))
            self.close_connection = wants_to_close
            request = StoreRequest(self.command, bucket, key, dict(parse_qsl(query, True)), self.headers, body)
            with self.server.lock:
                return StoreCalls(self.server.objects).answer(request)
        except (ValueError, KeyError, ParseError):
            raise StoreRefusal(400, "InvalidRequest") from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreRefusal(507, "InsufficientCapacity") from None
            raise

    def _require_signature(self) -> None:
        # Imported late, so that a demo that never opens the store starts as quickly as without it.
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        if not (claim := _AUTHORIZATION.fullmatch(self.headers.get("Authorization", ""))):
            raise StoreRefusal(403, "AccessDenied")
        if claim["key"] != self.server.access_key:
            raise StoreRefusal(403, "InvalidAccessKeyId")
        signed = {name: self.headers.get(name, "") for name in claim["names"].split(";")}
        request = AWSRequest(self.command, self.server.url + self.path, signed)
        request.context["timestamp"] = self.headers.get("X-Amz-Date", "")
        auth = S3SigV4Auth(Credentials(self.server.access_key, self.server.secret_key), "s3", claim["region"])
        expected = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
        if not hmac.compare_digest(expected, claim["signature"]):
            raise StoreRefusal(403, "SignatureDoesNotMatch")


def _new_certificate(certificate_file: Path, key_file: Path) -> ssl.SSLContext:
    """Writes a self-signed certificate and its key, and returns the server's TLS settings."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Practice store")])
    now, year = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=365)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - year, now + year)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(_HOST))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate_file, key_file)
    return tls
