"""The objects and settings that all jobs of one program share."""

from dataclasses import dataclass

from hpcferry.config.presets import Presets
from hpcferry.endpoints.sites import Sites
from hpcferry.journal.database import Database
from hpcferry.model.events import Emit
from hpcferry.model.questions import Asker
from hpcferry.routes.direct.logins import Credentials
from hpcferry.routes.hop.vpn_switching import HoppingJobs


@dataclass(frozen=True)
class Services:
    """The objects and settings that a job needs from its program.

    The `jobs` package does not pass this object to lower packages. It passes only the fields that they need.
    """

    sites: Sites
    asker: Asker
    emit: Emit
    presets: Presets
    hopping: HoppingJobs
    credentials: Credentials
    # The journal on disk. A dry run writes to a temporary journal, but reads the records of earlier jobs from here.
    lasting_database: Database
    # If true, as in the window, a job waits without limit for the network, a login or disk space. Otherwise, it pauses.
    wait_forever: bool
    offers_routes: bool  # the front end can show the offer of a faster route while a job runs
