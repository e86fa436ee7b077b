"""Real WebDAV servers on loopback: Apache's mod_dav, WsgiDAV, and `rclone serve webdav`.

Each serves one folder of this computer, so a test can look at the files without going through the server.
"""

import base64
import contextlib
import hashlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.rig.center import eventually, free_port, program
from tests.rig.certificates import tls_certificate
from tests.rig.systems import require_linux

USER, PASSWORD = "researcher", "correct horse"
_NOBODY = 65534
_MODULES = "mpm_event authn_core authn_file auth_basic authz_core authz_user alias dir dav dav_fs ssl socache_shmcb"

_APACHE_CONFIG = """
{modules}
ServerName 127.0.0.1
Listen 127.0.0.1:{port}
Listen 127.0.0.1:{tls_port}
User #{user}
Group #{user}
DefaultRuntimeDir {top}
PidFile {top}/pid
ErrorLog {top}/output
DavLockDB {top}/locks/db
StartServers 1
MaxKeepAliveRequests 0
DirectoryIndex disabled
Alias /dav {root}
Alias /private {root}
<Directory {root}>
    Dav On
</Directory>
<Location /private>
    AuthType Basic
    AuthName files
    AuthUserFile {top}/passwords
    Require valid-user
</Location>
<VirtualHost 127.0.0.1:{tls_port}>
    SSLEngine on
    SSLCertificateFile {certificate}
    SSLCertificateKeyFile {key}
</VirtualHost>
"""


class WebDavServer:
    """`url` serves `root` without a login.

    Apache also serves it at `private_url` for USER and PASSWORD, and at `tls_url` with the certificate in `ca_file`.
    """

    def __init__(self, kind):
        if kind == "apache":
            require_linux("Debian's Apache")
        self.kind = kind
        # Apache does not run as root, and its user may not enter pytest's folders.
        self._top = Path(tempfile.mkdtemp(prefix=f"hpcferry-{kind}-"))
        self._top.chmod(0o755)
        self.root = self._top / "files"
        self.root.mkdir()
        self._log = self._top / "output"
        eventually(self._start)  # another test may take the free port first

    def _start(self):
        port = free_port()
        self.origin = f"http://127.0.0.1:{port}"
        self.url = f"{self.origin}/dav"
        line = [str(word) for word in getattr(self, f"_{self.kind}_line")(port)]
        environment = {"PATH": os.environ["PATH"], "HOME": str(self._top)}
        with self._log.open("a") as output:
            self._process = subprocess.Popen(
                line, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment, start_new_session=True
            )
        eventually(lambda: _listens(port) or self._process.poll() is not None)
        has_started = self._process.poll() is None
        assert has_started or "already in use" in self._log.read_text(), self._log.read_text()
        return has_started

    def _apache_line(self, port):
        top, tls_port = self._top, free_port()
        certificate, key = tls_certificate(top)
        self.private_url = f"{self.origin}/private"
        self.tls_url, self.ca_file = f"https://127.0.0.1:{tls_port}/dav", str(certificate)
        (top / "locks").mkdir(exist_ok=True)
        self.hand_over(top / "locks")
        self.hand_over(self.root)
        digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
        (top / "passwords").write_text(f"{USER}:{{SHA}}{digest}\n")
        modules = (f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so" for name in _MODULES.split())
        config = _APACHE_CONFIG.format(
            modules="\n".join(modules), top=top, root=self.root, port=port, tls_port=tls_port,
            user=os.geteuid() or _NOBODY, certificate=certificate, key=key,
        )  # fmt: skip
        (top / "httpd.conf").write_text(config)
        return [program("apache2"), "-f", top / "httpd.conf", "-DFOREGROUND"]

    def _wsgidav_line(self, port):
        config = {
            "host": "127.0.0.1",
            "port": port,
            "provider_mapping": {"/dav": str(self.root)},
            "simple_dc": {"user_mapping": {"*": True}},
            "verbose": 1,
        }
        (self._top / "wsgidav.json").write_text(json.dumps(config))
        return [sys.executable, "-m", "wsgidav.server.server_cli", "--config", self._top / "wsgidav.json"]

    def _rclone_line(self, port):
        # Without the cache of listings, rclone sees what a test has written into its folder.
        options = ["--addr", f"127.0.0.1:{port}", "--baseurl", "/dav", "--dir-cache-time", "0s", "--config", ""]
        return [program("rclone"), "serve", "webdav", *options, self.root]

    def hand_over(self, top):
        """Lets the server change the files that a test has made in and below `top`."""
        if self.kind == "apache" and os.geteuid() == 0:
            for path in (top, *top.rglob("*")):
                os.lchown(path, _NOBODY, _NOBODY)

    @contextlib.contextmanager
    def new_folder(self):
        folder = self.root / f"test-{secrets.token_hex(6)}"
        folder.mkdir()
        self.hand_over(folder)
        yield folder
        shutil.rmtree(folder, ignore_errors=True)

    def close(self):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self._top, ignore_errors=True)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class WebDavServers:
    """Starts each kind of server when it is first needed."""

    def __init__(self):
        self._started = {}

    def __getitem__(self, kind):
        if kind not in self._started:
            self._started[kind] = WebDavServer(kind)
        return self._started[kind]

    def close(self):
        for server in self._started.values():
            server.close()
