"""Asks the user what to do with the names and links that a destination cannot hold."""

from hpcferry.copy.items import Item
from hpcferry.copy.tally import Tally
from hpcferry.endpoints.base import Endpoint
from hpcferry.journal.stored_job import StoredJob
from hpcferry.model.errors import FileError, NoLinks, StartOver
from hpcferry.model.questions import Asker, InsteadOfLinks, LinksNotPossible, SubstituteNames

_LINKS_ADVICE = (
    "To copy the data that they lead to, start the job again and follow links (--follow-links). "
    "To leave them out, retry and choose that (--leave-out-links)."
)


class DestinationLimits:
    """Each question is asked once in a run of a job. An answer holds for the rest of the job."""

    def __init__(self, job: StoredJob, asker: Asker, tally: Tally) -> None:
        self._job = job
        self._asker = asker
        self._tally = tally
        request = job.request
        self._may_ask_about_names = self._may_ask_about_links = not (
            request.unattended or request.migration or request.dry_run
        )

    def name_error(self, item: Item, endpoint: Endpoint) -> FileError | None:
        if not (problem := endpoint.name_problem(item.name)):
            return None
        if not endpoint.can_substitute(item.name):
            return FileError(item.source, problem, "Rename it, or send it to another system.")
        if item.existing or self._job.request.substitute_names:
            return None
        return FileError(item.source, problem, "Retry, and allow substitute characters (--substitute-names).")

    def must_ask_about_name(self, item: Item, endpoint: Endpoint) -> bool:
        is_refused = self._may_ask_about_names and self.name_error(item, endpoint) is not None
        return is_refused and endpoint.can_substitute(item.name)

    async def ask_about_names(self, item: Item, endpoint: Endpoint) -> None:
        if await self._asker.ask(SubstituteNames(item.name, endpoint.name_problem(item.name) or "")):
            self._job.store_answer(substitute_names=True)
        self._may_ask_about_names = False

    async def leaves_out_link(self, item: Item, error: NoLinks, *, can_copy_data: bool) -> bool:
        """Returns whether a link that the destination has refused is left out. Otherwise it fails.

        Raises `StartOver` if the user wants the data that the links lead to.
        """
        if self._may_ask_about_links and not self._job.request.leave_out_links:
            answer = await self._asker.ask(LinksNotPossible(error.explanation, item.source, can_copy_data))
            if answer is InsteadOfLinks.COPY_DATA:
                self._job.store_answer(follow_links=True)
                raise StartOver
            if answer is InsteadOfLinks.LEAVE_OUT:
                self._job.store_answer(leave_out_links=True)
            self._may_ask_about_links = False
        if not self._job.request.leave_out_links:
            self._tally.warn(f"{error.explanation} {_LINKS_ADVICE}")
        return self._job.request.leave_out_links
