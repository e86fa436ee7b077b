"""What all jobs of one program share."""

from dataclasses import dataclass

from hpcferry.config.presets import Presets
from hpcferry.endpoints.sites import Sites
from hpcferry.journal.database import Database
from hpcferry.model.events import Emit
from hpcferry.model.questions import Asker
from hpcferry.routes.direct.launch import Credentials
from hpcferry.routes.hop.vpn_switching import HoppingJobs


@dataclass(frozen=True)
class Services:
    """Only this room sees the whole of it. The rooms below are given the pieces that they need."""

    sites: Sites
    asker: Asker
    emit: Emit
    presets: Presets
    hopping: HoppingJobs
    credentials: Credentials
    lasting_database: Database  # a dry run has a journal of its own, but reads here what earlier jobs have learned
    wait_forever: bool  # for the network or for room, as a window does; otherwise a job pauses
