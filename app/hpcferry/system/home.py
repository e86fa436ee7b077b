"""The folder that holds settings and state."""

import os
from pathlib import Path

from hpcferry.model.errors import Refused
from hpcferry.model.text import shown


def default_home() -> Path:
    if chosen := os.environ.get("HPCFERRY_HOME", "").strip():
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("hpcferry", appauthor=False)


def prepare(home: Path) -> None:
    """Creates the home folder and its contents. The folder is private, because the journal names the user's files."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / "locks").mkdir(mode=0o700, exist_ok=True)
        os.close(os.open(home / "journal.sqlite", os.O_RDWR | os.O_CREAT, 0o600))
    except OSError as error:
        raise Refused(
            f"HPC Ferry cannot keep its state in {shown(str(home))}: {error.strerror}.",
            "Set HPCFERRY_HOME to a folder that you can write to.",
        ) from error
