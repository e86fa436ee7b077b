"""Where icons and other shipped files are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def resource(name: str) -> Path:
    """A checkout holds `resources` at its top; a built package holds it inside itself."""
    packaged = _PACKAGE / "resources"
    return (packaged if packaged.is_dir() else _PACKAGE.parents[1] / "resources") / name
