"""Rewrites Qt's third-party notices in installers/licences. PySide6's wheels do not contain them.

After an upgrade of Qt, unpack the sources of qtbase and qtsvg, and run:

    python -m installers.packager.qt_notices QTBASE_FOLDER QTSVG_FOLDER
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from installers.packager import product

NOTICES = product.INSTALLERS / "licences/Qt-third-party.txt"
CHECKED_FOR_QT = (6, 12)  # a newer Qt may contain code that the notices do not name
# Qt files each notice under a module of its documentation. The protocols of the Wayland client are under the last one.
_MODULES = ("qtcore", "qtgui", "qtwidgets", "qtdbus", "qtsvg", "qtwaylandcompositor")
_RULE = "=" * 100


def _components(source: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields the folder and the description of each third-party component in Qt's libraries."""
    for file in sorted(file for top in ("src", "util") for file in (source / top).rglob("qt_attribution.json")):
        content = json.loads(file.read_text("utf-8"), strict=False)
        for component in content if isinstance(content, list) else [content]:
            if component["QDocModule"] in _MODULES and "libs" in component.get("QtParts", ["libs"]):
                yield file.parent, component


def _listed(component: dict[str, Any], *keys: str) -> list[str]:
    values = [component[key] for key in keys if key in component]
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _notice(source: Path, folder: Path, component: dict[str, Any]) -> str:
    licences = [folder / name for name in _listed(component, "LicenseFile", "LicenseFiles")]
    if not licences:  # the component uses the standard text of its licence
        licences = [source / f"LICENSES/{name}.txt" for name in re.split(" AND | OR ", component["LicenseId"])]
    files = [*(folder / name for name in _listed(component, "CopyrightFile")), *licences]
    parts = [
        "\n".join([_RULE, component["Name"], *_listed(component, "QtUsage", "Homepage", "License")]),
        "\n".join(_listed(component, "Copyright")),
        *(file.read_text("utf-8").strip("\n") for file in files),
    ]
    return "\n\n".join(filter(None, parts))


def _origin(source: Path) -> str:
    settings = (source / ".cmake.conf").read_text("utf-8")
    version = re.findall(r'QT_REPO_MODULE_VERSION "(.+?)"', settings)[0]
    return f"{source.name.partition('-')[0]} {version}"


def _write(sources: list[Path]) -> None:
    opening = (
        "Qt contains the following code of others. Some of it is used only on other systems than yours.\n"
        f"These notices are taken unchanged from the sources of {' and '.join(map(_origin, sources))}."
    )
    notices = [_notice(source, *found) for source in sources for found in _components(source)]
    NOTICES.write_text("\n\n".join([opening, *notices]) + "\n", "utf-8", newline="\n")


if __name__ == "__main__":
    _write([Path(name).resolve() for name in sys.argv[1:]])
