"""Reads and edits saved-jobs.toml, which holds the jobs that the user has saved under a name."""

from pathlib import Path

from hpcferry.config import table_edits
from hpcferry.config.toml_file import TomlFile
from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.jobs.saved import SavedJob, saved_job_from
from hpcferry.model.text import shown


class SavedJobs(TomlFile):
    def __init__(self, home: Path) -> None:
        super().__init__(home, "saved-jobs", ("jobs",), "Begin each job with a line like [jobs.NAME].")

    def all(self) -> tuple[list[SavedJob], list[BadInput]]:
        """Returns the valid jobs, and an error for each job with a mistake. The valid jobs can still be run."""
        jobs = []
        mistakes = []
        for name, table in self.read()["jobs"].items():
            try:
                jobs.append(self._job(name, table))
            except BadInput as error:
                mistakes.append(error)
        return jobs, mistakes

    def named(self, name: str) -> SavedJob:
        if name not in (tables := self.read()["jobs"]):
            raise _missing(name)
        return self._job(name, tables[name])

    def save(self, job: SavedJob, *, replace: bool) -> None:
        values = saved_job_from(job.name, job.settings()).settings()
        with self.editing() as (stored, change):
            if job.name in stored["jobs"] and not replace:
                raise Refused(f"There is a saved job {shown(job.name)} already.", "Choose another name, or remove it.")
            change(lambda text: table_edits.with_values(text, "jobs", job.name, values, lambda key, value: not value))

    def remove(self, name: str) -> None:
        with self.editing() as (stored, change):
            if name not in stored["jobs"]:
                raise _missing(name)
            change(lambda text: table_edits.without(text, "jobs", name))

    def _job(self, name: str, table: object) -> SavedJob:
        try:
            return saved_job_from(name, table)
        except BadInput as error:
            raise self.problem(f"job {shown(name[:100])}: {error.message}", error.advice) from error


def _missing(name: str) -> Refused:
    return Refused(f"There is no saved job “{shown(name[:100])}”.", "“hpcferry saved” lists them.")
