"""Two practice centers and a store, with keys, an SSH config and settings that exist for one run only."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import paramiko
import tomlkit
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hpcferry.demo import research_data
from hpcferry.demo.ssh_server import SshServer
from hpcferry.demo.store_calls import etag_of
from hpcferry.demo.store_objects import StoredObject
from hpcferry.demo.store_server import StoreServer
from hpcferry.model.files.locations import Location
from hpcferry.model.sites.kinds import settings_of
from hpcferry.model.sites.s3 import S3Site

_CACHE_LIMIT = "60 MB"  # small enough that a hop needs a few loads for the largest folder
_STORE = "harbor"
_CENTERS = (
    ("lakeside", "/lustre/ocean/demo", research_data.fill_source),
    ("hilltop", "/data/workspaces/demo", research_data.fill_destination),
)


@dataclass(frozen=True)
class Demo:
    ssh_config: Path
    home: Path
    start: tuple[Location, ...]  # the folder that each pane shows first
    networks: dict[str, Callable[[], None]]  # for the name of each simulated VPN, a function that connects to it
    secrets: dict[str, str] = field(repr=False)  # by their names; they never go to the user's keyring


@contextlib.contextmanager
def practice_centers() -> Iterator[Demo]:
    with contextlib.ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hpcferry-demo-")))
        user_key = _new_key(top / "laptop")
        config = known_hosts = ""
        servers: dict[str, SshServer] = {}
        host_keys = [_new_key(top / f"{name}.key") for name, _, _ in _CENTERS]
        for (name, home, fill), host_key, other_key in zip(_CENTERS, host_keys, host_keys[::-1], strict=True):
            fill(top / name / home.lstrip("/"))
            server = SshServer(top / name, home.encode(), host_key, user_key, other_key)
            servers[name] = server
            stack.callback(server.close)
            config += f"Host {name}\n  HostName 127.0.0.1\n  Port {server.port}\n  User demo\n"
            known_hosts += f"[127.0.0.1]:{server.port} {host_key.get_name()} {host_key.get_base64()}\n"
        escaped_top = top.as_posix().replace("%", "%%")
        config += (
            f'Host *\n  IdentityFile "{escaped_top}/laptop"\n  IdentityAgent none\n'
            f'  UserKnownHostsFile "{escaped_top}/known_hosts"\n'
        )
        (top / "known_hosts").write_text(known_hosts, "utf-8")
        (top / "ssh_config").write_text(config, "utf-8")
        home_folder = top / "settings"
        home_folder.mkdir()
        store = stack.enter_context(contextlib.closing(StoreServer(top / _STORE)))
        _fill_store(store, top / "samples")
        store_site = S3Site(_STORE, url=store.url, ca_file=str(store.ca_file), access_key=store.access_key)
        sites = {name: {"vpn": name.title()} for name in servers} | {_STORE: settings_of(store_site)}
        (home_folder / "sites.toml").write_text(tomlkit.dumps({"sites": sites}), "utf-8")
        (home_folder / "settings.toml").write_text(f'[cache]\nlimit = "{_CACHE_LIMIT}"\n')
        # Without this file, the key of the cache would be stored in the user's keyring.
        (home_folder / "cache.key").write_text(os.urandom(32).hex())

        def connect(only: str | None) -> None:
            for name, server in servers.items():
                server.set_reachable(only in (None, name))

        choices = {"Both at once": None} | {f"{name.title()} only": name for name in servers}
        networks: dict[str, Callable[[], None]] = {
            text: functools.partial(connect, only) for text, only in choices.items()
        }
        start = tuple(Location(name, b"~") for name in servers)
        yield Demo(top / "ssh_config", home_folder, start, networks, {store_site.secret_name: store.secret_key})


def _fill_store(store: StoreServer, samples: Path) -> None:
    research_data.fill_store(samples)
    with store.lock:
        for file in filter(Path.is_file, samples.rglob("*")):
            bucket, _, key = file.relative_to(samples).as_posix().partition("/")
            data, status = store.objects.write([file.read_bytes()]), file.stat()
            metadata = {"x-amz-meta-mtime": str(int(status.st_mtime)), "x-amz-meta-mode": f"{status.st_mode:o}"}
            store.objects.buckets.setdefault(bucket, {})
            store.objects.put(bucket, key, StoredObject(data, etag_of(data), metadata, status.st_mtime))


def _new_key(path: Path) -> paramiko.PKey:
    path.touch(0o600)
    path.write_bytes(
        Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
        )
    )
    return paramiko.PKey.from_path(path)
