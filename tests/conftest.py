import contextlib
import os
import sys
from pathlib import Path

import pytest

from hpcferry.model.jobs.request import Route
from hpcferry.model.sites.ssh import Transport
from tests.rig.buckets import Bucket, client_for, save_site, use_keys
from tests.rig.center import OTHER_OPENSSH, Centers, program, use_other_openssh
from tests.rig.ferry import Command, Ferry
from tests.rig.networks import Networks
from tests.rig.store_servers import shared_server
from tests.rig.systems import require_linux, require_unix
from tests.rig.windows import NoCenters, keep_from_users_files

os.environ["QT_QPA_PLATFORM"] = "offscreen"
if sys.platform == "win32":  # there, the offscreen platform finds no fonts by itself
    os.environ["QT_QPA_FONTDIR"] = os.path.expandvars(r"%WINDIR%\Fonts")

# installers/test-windows runs the tests in "wine". Those in "windows" are about Windows itself.
collect_ignore = ["wine"] if sys.platform == "win32" else ["wine", "windows"]


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs_linux"):
        require_linux(*mark.args)
    for mark in item.iter_markers("needs_unix"):
        require_unix(*mark.args)


@pytest.fixture(autouse=True, scope="session")
def openssh(tmp_path_factory):
    if OTHER_OPENSSH:
        use_other_openssh(tmp_path_factory.mktemp("openssh"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Returns HPC Ferry's own folder, and keeps the test away from the real user's files, agent and keyring."""
    user = tmp_path / "user"
    user.mkdir()
    for name in ("SSH_AUTH_SOCK", "SSH_ASKPASS", "DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(user / f".{name.lower()}"))
    for name in [name for name in os.environ if name.upper().startswith(("AWS_", "RCLONE_", "MC_", "S3CMD_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{user}/no-tickets")
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("HPCFERRY_HOME", str(tmp_path / "ferry"))
    monkeypatch.setattr("hpcferry.ssh.config_file.ssh_home", lambda: user)
    if sys.platform == "win32":
        keep_from_users_files(monkeypatch, user)
    return tmp_path / "ferry"


@pytest.fixture(autouse=True)
def no_trial_logins(monkeypatch):
    """A busy test machine looks like a slow line. A trial of a second login would then upset the count of logins."""
    monkeypatch.setattr("hpcferry.endpoints.sftp.more_logins.MEASURING_SECONDS", 3600)


@pytest.fixture
def centers(tmp_path):
    kind = NoCenters if sys.platform == "win32" else Centers
    with contextlib.closing(kind(tmp_path)) as started:
        yield started


@pytest.fixture
def a(centers):
    return centers.start("a")


@pytest.fixture
def b(centers):
    return centers.start("b")


@pytest.fixture
def transport():
    """The transport to use. A test or a module overrides this fixture to run on another transport, or on both."""
    return Transport.AUTO


@pytest.fixture
def route():
    """The route to use, which a test or a module can override.

    With HOP, every job goes through a cache of 3 MiB, even though both sites can be reached.
    """
    return Route.AUTO


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


@pytest.fixture
def new_ferry(centers, home, transport, route):
    """Returns a function that starts another engine on the same journal."""
    if transport is Transport.OPENSSH:
        program("ssh")  # on a system without it, this skips the test
    with contextlib.ExitStack() as stack:

        def start(**options):
            ferry = Ferry(centers.ssh_config, home, **{"transport": transport, "route": route} | options)
            stack.callback(ferry.engine.close)
            return ferry

        yield start


@pytest.fixture
def ferry(new_ferry):
    return new_ferry()


@pytest.fixture
def command(centers, transport):
    return Command(centers.ssh_config, transport)


@pytest.fixture
def quick_probes(monkeypatch):
    monkeypatch.setattr("hpcferry.routes.hop.route.PAUSE_SECONDS", 0.05)


@pytest.fixture
def net(centers, home, quick_probes):
    return Networks(centers, home)


@pytest.fixture(scope="session")
def store_server(tmp_path_factory):
    """A real S3 server that all tests share. It is Ceph, unless HPCFERRY_TEST_STORE is "minio".

    HPCFERRY_TEST_STORE_FOLDER may name the folder of a server that is running already.
    """
    kind, top, owner = os.environ.get("HPCFERRY_TEST_STORE", "ceph"), tmp_path_factory.getbasetemp(), os.getpid()
    if "PYTEST_XDIST_WORKER" in os.environ:
        top, owner = top.parent, os.getppid()
    return shared_server(kind, Path(os.environ.get("HPCFERRY_TEST_STORE_FOLDER", top / kind)), owner)


@pytest.fixture
def bucket(store_server, home, monkeypatch):
    """A new bucket. The site "s3" leads to its server, and the keys are in the environment."""
    use_keys(monkeypatch)
    save_site(home, "s3", type="s3", url=store_server.url)
    with (
        contextlib.closing(client_for(store_server)) as client,
        contextlib.closing(Bucket(store_server, client)) as new,
    ):
        yield new
