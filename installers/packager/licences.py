"""Collects the licences of everything that a frozen build contains."""

import importlib.metadata
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

from installers.packager import contents, product
from installers.packager.contents import Item
from installers.packager.tools import BuildFailed, run

Part = tuple[str, str, list[Path]]  # a name, a version, and the licence's files

_LICENCE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
_COVERED_BY_README = ("pyside6_essentials", "shiboken6")  # their wheels have no licence files


def gather(contained: Sequence[Item], work: Path) -> list[Item]:
    """Copies all licences into one folder, and returns its files. Fails if a package has no licence file."""
    folder = work / "licences"
    shutil.copytree(product.INSTALLERS / "licences", folder)
    parts = sorted([*_own(), *_python_packages(contained), *_system_libraries(contained)])
    for name, _, texts in parts:
        if not texts and name not in _COVERED_BY_README:
            raise BuildFailed(f"No licence was found for {name}.")
        for text in texts:
            (folder / name).mkdir(exist_ok=True)
            shutil.copyfile(text, folder / name / text.name)
    with (folder / "README.txt").open("a", encoding="utf-8") as readme:
        readme.writelines(f"    {name} {version}\n" for name, version, _ in parts)
    return [(str(path.relative_to(work)), str(path), "DATA") for path in folder.rglob("*") if path.is_file()]


def _own() -> Iterator[Part]:
    yield "hpcferry", product.VERSION, [product.ROOT / "LICENSE"]
    places = Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix)
    yield "python", sys.version.split()[0], [text for place in places for text in place.glob("LICENSE*.txt")]


def _python_packages(contained: Sequence[Item]) -> Iterator[Part]:
    sources = {Path(source) for _, source, _ in contained if source}
    for package in importlib.metadata.distributions():
        name = re.sub(r"[-.]", "_", package.name.lower())
        files = [Path(str(package.locate_file(file))) for file in package.files or ()]
        if name == "pyinstaller" or (name != "hpcferry" and not sources.isdisjoint(files)):
            described = [file for file in files if any(part.endswith(".dist-info") for part in file.parts)]
            yield name, package.version, [file for file in described if _LICENCE.match(file.name)]


def _system_libraries(contained: Sequence[Item]) -> Iterator[Part]:
    libraries = [Path(source) for _, source, kind in contained if kind == "BINARY" and contents.is_from_system(source)]
    patterns = [f"*/{library.resolve().name}" for library in libraries if not library.name.startswith("libpython")]
    owners = run("dpkg-query", "--search", *patterns).splitlines() if patterns else []
    for package in {line.partition(":")[0] for line in owners if not line.startswith("diversion")}:
        version = run("dpkg-query", "--show", "--showformat=${Version}\\n", package).split()[0]
        yield package, version, list(Path("/usr/share/doc", package).glob("copyright"))
