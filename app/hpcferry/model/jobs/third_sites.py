"""Which sites can pass a direct transfer on between two others."""

from collections.abc import Iterable, Mapping

from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite


def ssh_site(name: str | None, saved: Mapping[str, Site]) -> SshSite | None:
    """Returns the site if it is reached over SSH. A name that is not saved is a host of the SSH config."""
    site = saved.get(name, SshSite(name)) if name else None
    return site if isinstance(site, SshSite) else None


def third_sites(sides: tuple[str | None, str | None], names: Iterable[str], saved: Mapping[str, Site]) -> list[str]:
    """Returns those of the `names` whose settings let them log in at both sides."""
    others = filter(None, (ssh_site(name, saved) for name in names if name not in sides))
    return [site.name for site in others if site.outgoing_ssh and (site.agent_forwarding or site.slurm_partition)]
