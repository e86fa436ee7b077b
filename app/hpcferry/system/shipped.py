"""Where icons and other shipped files are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def resource(name: str) -> Path:
    """Returns the path of a shipped file.

    In a source checkout, `resources` is in the top folder. In a built package, it is inside the package.
    """
    packaged = _PACKAGE / "resources"
    return (packaged if packaged.is_dir() else _PACKAGE.parents[1] / "resources") / name


def manual_folder() -> Path:
    """In a source checkout, the manual is the folder `docs`. A built package has a copy of it."""
    packaged = _PACKAGE / "manual"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / "docs"
