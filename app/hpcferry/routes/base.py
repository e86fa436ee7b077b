"""What a job, or a sync, can ask of its route."""

import abc
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from hpcferry.copy.scope import SyncSelection
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.status import JobState, JobStatus


class BaseRoute(abc.ABC):
    # If true, a site that does not answer is to be expected, and is no sign of a typing error.
    expects_absent_sites = False

    @abc.abstractmethod
    async def send(self, selection: SyncSelection | None) -> None:
        """Gives every source entry an outcome, or only those that a sync has selected.

        It raises `ConnectError` or `OutOfSpace` for the job to wait out, and is then called again.
        """

    @abc.abstractmethod
    def reach(self, sides: Sequence[Side], why: str) -> AbstractAsyncContextManager[dict[Side, Endpoint]]:
        """Waits until at least one of the sides answers, and gives all sides that do.

        `why` tells the user what the side is needed for. It holds `{site}` in place of the site's name.
        """

    def describe(self, status: JobStatus) -> JobStatus:
        """Adds what only this route knows to the status of the running job."""
        return status

    @property
    def is_detached(self) -> bool:
        """Whether the transfer goes on elsewhere when this program quits."""
        return False

    def hurry(self) -> None:
        """The user has asked for another try now."""
        return

    async def after_stop(self, state: JobState) -> str:
        """The job has been paused or interrupted. Returns what the user should know about that."""
        return ""
