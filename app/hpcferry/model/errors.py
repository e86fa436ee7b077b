"""Errors that say what happened and what to do. The class of an error decides how a job reacts to it."""

from hpcferry.model.sites.checks import Step
from hpcferry.model.text import shown


class FerryError(Exception):
    def __init__(self, message: str, advice: str = "", detail: str = "") -> None:
        super().__init__(f"{message} {advice}".strip())
        self.message = message
        self.advice = advice
        self.detail = detail


class BadInput(FerryError):
    """What the user typed cannot be understood."""


class Refused(FerryError):
    """A request that cannot be carried out."""


class FileError(FerryError):
    """One file cannot be handled. The job goes on with the others."""

    def __init__(self, path: bytes, reason: str, advice: str = "") -> None:
        super().__init__(f"{shown(path)}: {reason}", advice)
        self.path = path
        self.reason = reason

    @property
    def reason_and_advice(self) -> str:
        """The reason and the advice, without the path."""
        return f"{self.reason} {self.advice}".strip()

    def text_about(self, path: bytes) -> str:
        """Returns the text to show next to `path`.

        The text includes the error's own path only if that is a different path, such as the path of the copy.
        """
        return self.reason_and_advice if self.path == path else str(self)


class NotFound(FileError):
    def __init__(self, path: bytes) -> None:
        super().__init__(path, "No such file or folder.", "Check the path.")


class Denied(FileError):
    def __init__(self, path: bytes, advice: str = "Check its permissions and those of its folder.") -> None:
        super().__init__(path, "Permission denied.", advice)


class Unsupported(FileError):
    def __init__(self, path: bytes, reason: str = "The server does not support this operation.") -> None:
        super().__init__(path, reason)


class NoLinks(FileError):
    """The destination cannot keep any symbolic link. `why` is a sentence, where the reason is known."""

    def __init__(self, path: bytes, place: str, why: str = "") -> None:
        super().__init__(path, f"It is a link, and {place} cannot keep links.")
        self.explanation = f"Some of the files are links, and {place} cannot keep links. {why}".strip()


class ChangedMeanwhile(FileError):
    def __init__(self, path: bytes) -> None:
        super().__init__(path, "It changed while the new version was being sent.", "Retry to compare the files again.")


class CannotReplace(FileError):
    """Replacing in two steps is safe only with a journal, which data from a pipe does not have."""

    def __init__(self, path: bytes) -> None:
        super().__init__(
            path, "This server cannot replace a file in one step.", "Save the data as a file, and use “hpcferry copy”."
        )


class NameTaken(FileError):
    def __init__(self, path: bytes) -> None:
        super().__init__(
            path,
            "The name is taken, perhaps by one that differs only in case or accents.",
            "Nothing was overwritten. Use another name.",
        )


class WriteFailed(FileError):
    """A write was refused, perhaps because the disk or the quota is full. Only a test write can show that."""


class SourceChanged(FileError):
    def __init__(self, path: bytes) -> None:
        super().__init__(path, "The file is still being written.", "Retry when it has stopped changing.")


class Mismatch(FileError):
    def __init__(self, path: bytes, what: str) -> None:
        super().__init__(
            path,
            f"The copy's {what} differs from the source's.",
            "Retry. If it happens again, ask the center's support.",
        )


class Declined(Exception):
    """The user has chosen not to go ahead. That is no error, and the job counts as cancelled."""


class StartOver(Exception):
    """An answer of the user has changed what the job reads, so it must look at its sources again."""


class MustPause(FerryError):
    """The job cannot go on until somebody acts, and then can be resumed."""


class FolderGone(MustPause):
    """A folder that the job has worked in is missing, is empty, or is another one. Its disk may be unmounted."""

    def __init__(self, site: str, folder: bytes, what: str) -> None:
        super().__init__(
            f"{shown(folder)} on {site} {what}. Its disk may not be mounted.",
            "Resume when it is back. If you changed it yourself, resume regardless.",
        )


class OutOfSpace(MustPause):
    def __init__(self, site: str, folder: bytes) -> None:
        super().__init__(
            f"Nothing more can be written to {shown(folder)} on {site}: most likely its space or quota is used up.",
            "Free some space there, and then resume.",
        )
        self.folder = folder


class CacheAway(MustPause):
    def __init__(self, folder: str) -> None:
        super().__init__(
            f"The cache in {shown(folder)} cannot be reached.",
            "Connect its disk, or choose the cache's folder again. The transfer then continues automatically.",
        )


class ConnectError(FerryError):
    """There is no working login to a site."""

    def __init__(self, site: str, message: str, advice: str = "", detail: str = "", *, step: Step = Step.LOGIN) -> None:
        super().__init__(message, advice, detail)
        self.site = site
        self.step = step


class Unreachable(ConnectError):
    """The network failed. It is safe to try again automatically."""


class LinkLost(Unreachable):
    def __init__(self, site: str, detail: str = "") -> None:
        super().__init__(site, f"The connection to {site} was lost.", "Check the network or VPN.", detail)


class WrongNetwork(Unreachable):
    """The site showed another host key, perhaps because we are on the wrong network.

    On another network, the same private address belongs to another machine.
    """

    def __init__(self, site: str, vpn: str, detail: str) -> None:
        message = (
            f"{site} answers with another host key. "
            "Either this is the wrong network, or the key has changed. Nothing was sent."
        )
        advice = f"Connect to the {vpn} VPN. If you are on it, ask the center whether its key has changed."
        super().__init__(site, message, advice, detail, step=Step.HOST_KEY)


class TurnedAway(Unreachable):
    """The site has answered, and said that it accepts no login at the moment. Another network would not help."""


class LoginFailed(ConnectError):
    """The site answered, but the login did not succeed. Only the user may try again."""


class KeyChanged(LoginFailed):
    """The host key differs from the recorded key."""


class Unanswered(LoginFailed):
    def __init__(self, site: str) -> None:
        super().__init__(
            site, f"The login to {site} was closed, because nobody answered it.", "Log in when you are ready."
        )


def as_ferry_error(error: BaseException) -> FerryError:
    """Wraps an unexpected error so that a front end can show it. A `FerryError` is returned unchanged."""
    if isinstance(error, FerryError):
        return error
    import traceback

    return FerryError(
        f"Something unexpected went wrong: {type(error).__name__}: {shown(str(error))}.",
        "Try again. If it happens again, please report it.",
        "".join(traceback.format_exception(error)),
    )


class NoRoom(Refused):
    """The data will not fit, according to the reported free space. The user may choose to go ahead anyway."""
