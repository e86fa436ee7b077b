"""A relay in front of a real HTTP server. It records the requests, and lets a test put faults into them."""

import http.client
import http.server
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

_OWN_HEADERS = ("connection", "transfer-encoding", "keep-alive")


@dataclass
class Seen:
    method: str
    target: str
    headers: dict  # with names in lower case
    body: bytes = field(repr=False)

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)  # with names in lower case


class HangUp(Exception):
    """A fault raises this to close the connection without an answer."""


class HttpProxy:
    """`fault`, if set, is called with each request. It returns an `Answer`, or None to let the request through.

    A fault may change the request, and may call `forward` to get the real server's answer.
    """

    def __init__(self, url):
        self.requests = []
        self.fault = None
        self._target = urlsplit(url).netloc
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def forward(self, request):
        connection = http.client.HTTPConnection(self._target, timeout=120)
        try:
            connection.request(request.method, request.target, request.body, request.headers)
            reply = connection.getresponse()
            return Answer(reply.status, reply.read(), {name.lower(): value for name, value in reply.getheaders()})
        finally:
            connection.close()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """The program hangs up whenever it cancels a request."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._relay
        raise AttributeError(name)

    def _relay(self):
        proxy, size = self.server.proxy, int(self.headers.get("Content-Length", 0))
        headers = {name.lower(): value for name, value in self.headers.items() if name.lower() != "expect"}
        request = Seen(self.command, self.path, headers, self.rfile.read(size))
        if len(request.body) < size:
            raise HangUp
        proxy.requests.append(request)
        answer = (proxy.fault and proxy.fault(request)) or proxy.forward(request)
        headers = {name: value for name, value in answer.headers.items() if name not in _OWN_HEADERS}
        if self.command != "HEAD":
            headers["content-length"] = len(answer.body)
        self.send_response_only(answer.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body)

    def log_message(self, *_):
        pass
