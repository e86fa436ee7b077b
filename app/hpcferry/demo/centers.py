"""Two practice centers, with keys, an SSH config and settings that exist for one run only."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import paramiko
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hpcferry.core.locations import Location
from hpcferry.demo import research_data
from hpcferry.demo.ssh_server import SshServer

_CENTERS = (
    ("lakeside", "/lustre/ocean/demo", research_data.fill_source),
    ("hilltop", "/data/workspaces/demo", research_data.fill_destination),
)


@dataclass(frozen=True)
class Demo:
    ssh_config: Path
    home: Path
    start: tuple[Location, ...]  # one for each pane


@contextlib.contextmanager
def practice_centers() -> Iterator[Demo]:
    with contextlib.ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hpcferry-demo-")))
        user_key = _new_key(top / "id")
        config = known_hosts = ""
        for name, home, fill in _CENTERS:
            fill(top / name / home.lstrip("/"))
            host_key = _new_key(top / f"{name}.key")
            server = SshServer(top / name, home.encode(), host_key, user_key)
            stack.callback(server.close)
            config += f"Host {name}\n  HostName 127.0.0.1\n  Port {server.port}\n  User demo\n"
            known_hosts += f"[127.0.0.1]:{server.port} {host_key.get_name()} {host_key.get_base64()}\n"
        quotable = top.as_posix().replace("%", "%%")
        config += (
            f'Host *\n  IdentityFile "{quotable}/id"\n  IdentityAgent none\n'
            f'  UserKnownHostsFile "{quotable}/known_hosts"\n'
        )
        (top / "known_hosts").write_text(known_hosts, "utf-8")
        (top / "ssh_config").write_text(config, "utf-8")
        yield Demo(top / "ssh_config", top / "settings", tuple(Location(name, b"~") for name, _, _ in _CENTERS))


def _new_key(path: Path) -> paramiko.PKey:
    path.touch(0o600)
    path.write_bytes(
        Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
        )
    )
    return paramiko.PKey.from_path(path)
