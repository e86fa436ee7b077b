"""Two centers behind emulated VPNs that exclude each other, and a user who switches when asked."""

from hpcferry.config.site_book import SiteBook
from hpcferry.model.events import NeedNetwork, RunEnded
from hpcferry.model.sites.ssh import SshSite
from hpcferry.system.home import prepare
from tests.rig.center import eventually


class Networks:
    def __init__(self, centers, home, **options):
        self.a, self.b = (centers.start(name, link=(1, 4000), **options.get(name, {})) for name in "ab")
        self.visits = []
        prepare(home)
        for name in "ab":
            SiteBook(home).save(SshSite(name, vpn=name.upper()), None)

    def switch(self, to):
        """Makes only the centers in `to` reachable: "a", "b", "ab" or "".

        Connections to the other centers are closed at once. test_real_tunnels.py covers connections that go silent.
        """
        self.visits.append(to)
        for center in sorted((self.a, self.b), key=lambda center: center.name in to):
            center.cut_off(center.name not in to)

    def next_need(self, ferry, jobs=1):
        """Waits for the next request to switch networks, and returns it. Returns None once `jobs` runs have ended."""

        def happened():
            needs = [need for need in ferry.seen(NeedNetwork)[ferry.needs_seen :] if need.hop]
            return needs[-1:] or len(ferry.seen(RunEnded)) >= ferry.ends_seen + jobs

        found = eventually(happened, 90)
        ferry.needs_seen = len(ferry.seen(NeedNetwork))
        return None if found is True else found[0]

    def switch_until_done(self, ferry, jobs=1, between=lambda need: None):
        while need := self.next_need(ferry, jobs):
            assert len(self.visits) < 40, "the job asks for switch after switch"
            between(need)
            self.switch(need.site)
        return [ferry.end() for _ in range(jobs)][-1]


def packs(home):
    return sorted(home.rglob("*.pack"))
