"""The two centers of a direct transfer, and its starter: one of the two, or a third site."""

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
    via: Center | None = None

    @property
    def starter(self) -> Center:
        return self.via or (self.source if self.pushes else self.destination)

    @property
    def others(self) -> list[Center]:
        """The centers at which the starter logs in."""
        return [center for center in (self.source, self.destination) if center is not self.starter]
