"""Finding out, while a job streams, whether the center reaches the store. No URL is signed, and nothing stays."""

from hpcferry.model.jobs.faster_route import DirectPath
from hpcferry.model.jobs.request import Request
from hpcferry.model.sites.site import Site
from hpcferry.routes.presigned.pair import CenterAndStore
from hpcferry.ssh.direct import reach
from hpcferry.ssh.direct.starter import installed_tools


async def path_to_store(pair: CenterAndStore, store_site: Site, request: Request) -> DirectPath | None:
    """Returns the path that the direct route would take, or None if it has none. May raise `ShellGone`."""
    if pair.obstacle_in(store_site) or not (pair.center.ssh and (shell := await pair.center.ssh.shell())):
        return None
    if not (await installed_tools(shell)).programs >= {"curl", "awk"}:
        return None
    url = pair.presigning.plain_request(request.destination.path if pair.uploads else request.sources[0]).url
    if not await reach.answers_curl(shell, url, await pair.presigning.certificates()):
        return None
    return DirectPath(pair.center.label, pair.store.label, is_with_store=True)
