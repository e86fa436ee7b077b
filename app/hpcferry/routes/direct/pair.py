"""The two centers of a direct transfer, with one of them as the starter."""

from dataclasses import dataclass

from hpcferry.endpoints.abilities import SshAccess
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite
from hpcferry.routes.rounds.starter import Unsuitable


@dataclass(frozen=True)
class Center:
    site: SshSite
    files: Endpoint
    ssh: SshAccess

    @staticmethod
    def of(site: Site | None, endpoint: Endpoint) -> "Center":
        if not site:
            raise Unsuitable("One side is this computer, and the direct route is between two centers.")
        if not (isinstance(site, SshSite) and endpoint.ssh):
            raise Unsuitable(f"{site.name} is not reached over SSH.")
        return Center(site, endpoint, endpoint.ssh)

    @property
    def name(self) -> str:
        return self.files.label


@dataclass(frozen=True)
class Pair:
    source: Center
    destination: Center
    pushes: bool  # the source is the starter

    @property
    def starter(self) -> Center:
        return self.source if self.pushes else self.destination

    @property
    def other(self) -> Center:
        return self.destination if self.pushes else self.source
