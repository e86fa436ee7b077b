import asyncio
import contextlib

import pytest

from hpcferry.config.site_book import SiteBook
from hpcferry.config.vault import Vault
from hpcferry.endpoints.sites import Sites
from hpcferry.model.sites.ssh import Transport
from hpcferry.ssh.prompter import LoginServices
from hpcferry.ssh.sharing.logins import SharedLogins
from tests.endpoints.kinds import MEMORY, SERVERS, STORES, WEBDAV, Blocking
from tests.rig.buckets import save_site
from tests.rig.center import Centers
from tests.rig.memory_site import Store, add_memory_sites
from tests.rig.webdav_servers import WebDavServers
from tests.rig.webdav_sites import webdav_site


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Gives a function that starts each kind of server once for all tests, and returns its SSH config."""
    started = {}
    with contextlib.ExitStack() as stack:

        def ssh_config_of(kind):
            if kind not in started:
                centers = stack.enter_context(contextlib.closing(Centers(tmp_path_factory.mktemp("server"))))
                centers.start("a", **SERVERS[kind])
                started[kind] = centers.ssh_config
            return started[kind]

        yield ssh_config_of


@pytest.fixture(scope="session")
def webdav_servers():
    with contextlib.closing(WebDavServers()) as started:
        yield started


@pytest.fixture
def new_dav(webdav_servers, home, stack):
    """Gives a function that saves a site on an empty folder of a WebDAV server."""
    return lambda kind, name="dav", **options: stack.enter_context(
        webdav_site(webdav_servers, kind, home, name, **options)
    )


@pytest.fixture
def endpoint(kind, servers, home, monkeypatch, request):
    """The endpoint of the test's parameter `kind`, with calls that block."""
    if kind in MEMORY:
        add_memory_sites(monkeypatch, home, {"a": Store(**MEMORY[kind])})
    if kind in STORES:
        save_site(home, "a", type="s3", url=request.getfixturevalue("bucket").server.url)
    if kind in WEBDAV:
        request.getfixturevalue("new_dav")(kind, "a")
    ssh_config = servers(kind) if kind in SERVERS else None
    transport = Transport.OPENSSH if "through ssh" in kind else Transport.BUILTIN
    services = LoginServices(None, Vault(), lambda event: None)
    with asyncio.Runner() as runner:
        sites = Blocking(runner.run, Sites(services, SiteBook(home), transport, SharedLogins(home)))
        with contextlib.closing(sites):
            connected, _ = runner.run(sites.inner.for_job(None if kind == "local" else "a", ssh_config, None))
            blocking = Blocking(runner.run, connected)
            blocking.capacity()
            yield blocking
