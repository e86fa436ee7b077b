"""What a job, or a sync, can ask of its route."""

import abc
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from hpcferry.copy.scope import SyncSelection
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.jobs.hop import Side
from hpcferry.model.jobs.status import JobState, JobStatus


class BaseRoute(abc.ABC):
    # If true, a site that does not answer is normal, and does not suggest a mistyped name.
    expects_absent_sites = False

    @abc.abstractmethod
    async def send(self, selection: SyncSelection | None) -> None:
        """Gives every source entry an outcome, or only those that a sync has selected.

        If it raises `ConnectError` or `OutOfSpace`, the job waits until the problem is over, and calls it again.
        """

    @abc.abstractmethod
    def reach(self, sides: Sequence[Side], why: str) -> AbstractAsyncContextManager[dict[Side, Endpoint]]:
        """Waits until at least one of the sides answers, and yields the endpoints of all sides that answer.

        `why` tells the user what the side is needed for. It contains `{site}` in place of the site's name.
        """

    def describe(self, status: JobStatus) -> JobStatus:
        """Adds what only this route knows to the status of the running job."""
        return status

    @property
    def is_detached(self) -> bool:
        """Whether the transfer continues elsewhere when this program quits."""
        return False

    def hurry(self) -> None:
        """Makes the route try again at once, because the user has asked for that."""
        return

    async def after_stop(self, state: JobState) -> str:
        """Handles a pause or an interruption of the job. Returns a message for the user, which may be empty."""
        return ""
