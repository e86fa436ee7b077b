"""The center and the store of a transfer, and what each of them must offer."""

from dataclasses import dataclass

from hpcferry.endpoints.base import Endpoint
from hpcferry.endpoints.presigned import Presigning
from hpcferry.model.errors import FerryError, FileError, OutOfSpace
from hpcferry.model.sites.site import Site
from hpcferry.model.sites.ssh import SshSite
from hpcferry.routes.rounds.starter import Unsuitable
from hpcferry.ssh.presigned.reports import Problem

# Whoever can read the user's files at the center can use a URL. An upload's URL is worth more to a thief.
UPLOAD_SECONDS = 2 * 3600
DOWNLOAD_SECONDS = 12 * 3600


@dataclass(frozen=True)
class CenterAndStore:
    center: Endpoint
    store: Endpoint
    presigning: Presigning
    uploads: bool

    @staticmethod
    def of(source: Endpoint, destination: Endpoint) -> "CenterAndStore":
        """Raises `Unsuitable` unless one side is a center and the other a store."""
        for center, store in ((source, destination), (destination, source)):
            if center.ssh and store.presigning:
                return CenterAndStore(center, store, store.presigning, center is source)
        if source.presigning and destination.presigning:
            raise Unsuitable("Both sides are stores, and a store cannot send files by itself.")
        raise Unsuitable(f"{(destination if source.presigning else source).label} is not reached over SSH.")

    @property
    def valid_seconds(self) -> int:
        return UPLOAD_SECONDS if self.uploads else DOWNLOAD_SECONDS

    def obstacle_in(self, store_site: Site) -> str:
        return self.presigning.obstacle_to_uploads(store_site) if self.uploads else ""

    def why_unreachable(self, problem: Problem, who: str = "") -> str:
        who, store = who or self.center.label, self.store.label
        if problem.is_about_certificate:
            return f"{who} does not trust the certificate of {store}. Give {store} a CA file. {problem.words}"
        return f"{who} cannot reach {store}. {problem.words}".strip()

    def error_for(self, problem: Problem, path: bytes) -> FileError | OutOfSpace:
        """Returns what it means for a file that the center has met this problem."""
        if problem.http_status:
            error: FerryError = self.presigning.error_for(problem.http_status, problem.code, path)
            if isinstance(error, OutOfSpace):
                return error
            reason = error.reason if isinstance(error, FileError) else error.message
            return FileError(path, f"{self.store.label} refused the request of {self.center.label}. {reason}", _ADVICE)
        reasons = {
            "unreadable": f"{self.center.label} could not read it.",
            "unwritable": f"{self.center.label} could not write its copy.",
            "changed": "The data that arrived is not the data that was expected.",
        }
        reason = reasons.get(problem.status, f"The connection from {self.center.label} to {self.store.label} failed.")
        return FileError(path, f"{reason} {problem.words}".strip(), _ADVICE)


_ADVICE = "Retry, or send it through this computer (in a script: --route stream)."


def slurm_obstacle(site: SshSite, programs: frozenset[str]) -> str:
    if not site.slurm_partition:
        return f"{site.name} has no slurm_partition in its settings."
    return "" if "sbatch" in programs else f"{site.name} has no sbatch."
