"""Mocks of Nextcloud and dCache. Each is a relay that adds the server's own manners to a real WebDAV server.

They follow the two projects' manuals and source code. Neither real server was run.
"""

import base64
import dataclasses
import hashlib
import json
import os
import re
import shutil
import threading
from urllib.parse import parse_qs, quote, unquote, urlsplit

from tests.rig.http_proxy import Answer, HttpProxy, Seen
from tests.rig.webdav_servers import PASSWORD, USER

USER_ID = "4711 ü"  # it differs from the name that logs in
APP_PASSWORD = "the-app-password"
TOKEN = "MDAxY2xvY2F0+aW9u_token"


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _json(document):
    return Answer(200, json.dumps(document).encode())


def _refusal(status, message):
    body = f'<d:error xmlns:d="DAV:" xmlns:s="http://sabredav.org/ns"><s:message>{message}</s:message></d:error>'
    return Answer(status, body.encode())


class _Door(HttpProxy):
    """Gives `fault` a request that says Expect before its body has come. The answer must not need the body."""

    def __init__(self, url):
        super().__init__(url)
        door = self

        class Handler(self._server.RequestHandlerClass):
            def handle_expect_100(self):
                headers = {name.lower(): value for name, value in self.headers.items()}
                answer = door.fault(Seen(self.command, self.path, headers, b""))
                self.send_response_only(answer.status)
                for name, value in (answer.headers | {"content-length": "0", "connection": "close"}).items():
                    self.send_header(name, value)
                self.end_headers()
                return False

        self._server.RequestHandlerClass = Handler


class Relay:
    """Serves one folder of a real server at the top of its own address. A test may set `fault`, as for `HttpProxy`."""

    proxy_class = HttpProxy

    def __init__(self, server, folder):
        self.folder = self.files = folder
        self.fault = None
        self._prefix = f"/dav/{folder.name}"
        self.proxy = self.proxy_class(server.url)
        self.proxy.fault = lambda request: (self.fault and self.fault(request)) or self.answer(request)
        self.url = self.proxy.url
        self.requests = self.proxy.requests

    def answer(self, request):
        headers = {name: value for name, value in request.headers.items() if name != "authorization"}
        if "destination" in headers:
            headers["destination"] = headers["destination"].replace(self.url, self.url + self._prefix)
        answer = self.proxy.forward(dataclasses.replace(request, target=self._prefix + request.target, headers=headers))
        if request.method == "PROPFIND":
            answer.body = answer.body.replace(f"href>{self._prefix}".encode(), b"href>")
        if "location" in answer.headers:
            answer.headers["location"] = answer.headers["location"].replace(self._prefix, "")
        return answer

    def on_disk(self, url):
        return self.folder / unquote(urlsplit(url).path).strip("/")

    def close(self):
        self.proxy.close()


class Nextcloud(Relay):
    def __init__(self, server, folder):
        super().__init__(server, folder)
        self.files = folder / "remote.php/dav/files" / USER_ID
        self.uploads = folder / "remote.php/dav/uploads" / USER_ID
        self.files.mkdir(parents=True)
        self.uploads.mkdir(parents=True)
        self.logins = {basic(USER, PASSWORD), basic(USER, APP_PASSWORD)}
        self.is_granted = False  # the user has logged in with the browser
        self.share_login = None  # for the public link /s/SHARE

    def answer(self, request):
        path, given = request.path, request.headers.get("authorization")
        if path == "/status.php":
            return _json({"installed": True, "maintenance": False, "productname": "Nextcloud"})
        if path == "/index.php/login/v2":
            poll = {"token": "poll-token", "endpoint": f"{self.url}/login/v2/poll"}
            return _json({"poll": poll, "login": f"{self.url}/login/v2/flow/page"})
        if path == "/login/v2/poll":
            if not (self.is_granted and parse_qs(request.body.decode()) == {"token": ["poll-token"]}):
                return Answer(404)
            self.is_granted = False
            return _json({"server": self.url, "loginName": USER, "appPassword": APP_PASSWORD})
        if not path.startswith(("/remote.php/", "/ocs/", "/public.php/")):
            return Answer(405, b"<html>A page</html>")
        if not (self.share_login in (None, given) if path.startswith("/public.php/") else given in self.logins):
            return Answer(401, headers={"www-authenticate": 'Basic realm="Nextcloud"'})
        if path == "/ocs/v1.php/cloud/user":
            return _json({"ocs": {"data": {"id": USER_ID}}}) if request.headers.get("ocs-apirequest") else Answer(412)
        return self._about_a_file(request)

    def _about_a_file(self, request):
        method, headers, file = request.method, request.headers, self.on_disk(request.target)
        written = self.on_disk(headers["destination"]) if method == "MOVE" else file
        if method in ("PUT", "MKCOL", "MOVE") and written.name.endswith((".part", ".filepart", ".htaccess")):
            return _refusal(400, f'"{written.name}" is a forbidden file name.')
        if int(headers.get("x-oc-mtime", 1 << 30)) <= 24 * 3600:
            return _refusal(500, "X-OC-MTime header must be a valid positive unix timestamp greater than one day")
        if method == "PATCH" and file.is_file():
            return Answer(204, headers={"oc-checksum": f"SHA256:{hashlib.sha256(file.read_bytes()).hexdigest()}"})
        if method == "PROPPATCH" and file.exists():
            mtime = int(re.search(rb"lastmodified>(-?\d+)<", request.body)[1])
            os.utime(file, (mtime, mtime))
            return Answer(207, b'<d:multistatus xmlns:d="DAV:"/>')
        if method == "DELETE":  # it ignores Depth, and compares the ETags of folders too
            if "if-match" in headers and file.is_dir():
                return Answer(412)
            headers.pop("depth", None)
        if method == "MOVE" and file.name == ".file":
            answer = self._join(file.parent, written, int(headers["oc-total-length"]))
        else:
            answer = super().answer(request)
        if method in ("PUT", "MOVE") and answer.status in (201, 204):
            if mtime := int(headers.get("x-oc-mtime", 0)):
                os.utime(written, (mtime, mtime))
            if headers.get("x-hash") == "sha256":
                answer.headers["x-hash-sha256"] = hashlib.sha256(request.body).hexdigest()
        return answer

    def _join(self, folder, target, size):
        if not folder.is_dir():
            return Answer(404)
        if target.exists():
            return Answer(412)
        data = b"".join(chunk.read_bytes() for chunk in sorted(folder.iterdir()))
        if len(data) != size:
            return _refusal(400, f"Chunks on server do not sum up to {size} but to {len(data)} bytes")
        target.write_bytes(data)
        shutil.rmtree(folder)
        return Answer(201)


class DCache(Relay):
    """The door wants a token. It sends downloads, and uploads that wait for an answer, to a pool on another port."""

    proxy_class = _Door

    def __init__(self, server, folder):
        super().__init__(server, folder)
        self.tokens = {TOKEN}
        self.pool = HttpProxy(server.url)
        self.pool.fault = self._at_the_pool
        self.damages = 0  # how many of the next uploads of more than 100 bytes arrive damaged
        self._lock = threading.Lock()

    def answer(self, request):
        if request.headers.get("authorization") not in {f"Bearer {token}" for token in self.tokens}:
            return Answer(401, headers={"www-authenticate": 'Basic realm=""'})
        file = self.on_disk(request.target)
        if request.method == "PUT" and file.exists():
            return Answer(403)  # some doors forbid overwriting
        if "expect" in request.headers or (request.method == "GET" and file.is_file()):
            return Answer(307, headers={"location": f"{self.pool.url}{quote(request.path)}?dcache-http-uuid=1"})
        return self._store(request) if request.method == "PUT" else super().answer(request)

    def _at_the_pool(self, request):
        if request.method == "PUT":
            return self._store(request)
        answer = super().answer(request)
        return Answer(answer.status, answer.body, {name: answer.headers.get(name, "") for name in ["content-range"]})

    def _store(self, request):
        with self._lock:
            if self.damages and len(request.body) > 100:
                self.damages -= 1
                request = dataclasses.replace(request, body=request.body[::-1])
        answer = super().answer(request)
        md5 = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        if request.headers.get("content-md5", md5) != md5:
            return Answer(400)  # and the file stays
        if "md5" in request.headers.get("want-digest", ""):
            answer.headers["digest"] = f"adler32=00000001,md5={md5}"
        return answer

    def close(self):
        super().close()
        self.pool.close()
