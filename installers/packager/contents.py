"""Decides which of the files that PyInstaller finds are left out of a frozen build."""

import functools
import pkgutil
import re
import sys
from collections.abc import Iterable

import PySide6

from installers.packager import product

Item = tuple[str, str, str]  # PyInstaller's format: the name in the build, the source path, and the kind

# Libraries import these for features that we do not use. Besides, readline is under the GPL.
_UNUSED_MODULES = (
    "readline",
    "tkinter",
    "curses",
    "_curses",
    "unittest",
    "pydoc",
    "pdb",
    "doctest",
    "xmlrpc",
    "setuptools",
    "pkg_resources",
    "_distutils_hack",
    "pip",
    "pytest",
    "_pytest",
    "mypy",
    "hypothesis",
    "PyQt5",
    "PyQt6",
    "PySide2",
    "gi",
    "zstandard.backend_cffi",
    "invoke",  # the program keeps paramiko from loading it
    # Of botocore, we use only the signer. Of aiohttp, we use only the client.
    "botocore.session",
    "botocore.client",
    "botocore.docs",
    "aiohttp.web",
    "aiohttp.worker",
    "dateutil.zoneinfo",
)
_QT_FOR_PLUGINS = {"DBus", "Svg", "XcbQpa", "WaylandClient"}
_QT_LIBRARY = re.compile(r"(?:^|/)(?:libQt6|Qt6|Qt(?=\w+\.framework|\w+$))(\w+)")
_QT_PLUGIN = re.compile(r"PySide6/(?:Qt/)?plugins/([^/]+)/(?:lib)?([^/.]+)")
_QT_PLUGINS = {
    "platforms": r"qxcb|qwayland.*|qwindows|qcocoa|qoffscreen",
    "platformthemes": r".*",
    "platforminputcontexts": r"(compose|ibus).*",
    "styles": r".*",
    "iconengines": r"qsvgicon",
    "imageformats": r"qgif|qico|qjpeg|qsvg",
    "wayland-decoration-client": r".*",
    "wayland-shell-integration": r"xdg-shell",
}
_UNUSED_FILES = re.compile(
    r"PySide6/(Qt/)?translations/|opengl32sw|qtawesome/fonts/(?!materialdesignicons6-)"
    r"|\.dist-info/(direct_url\.json|RECORD|uv_\w+\.json|sboms/)"  # some name the folder that it was built in
    r"|^botocore/(data/|cacert\.pem)|^dateutil/zoneinfo/"  # certificates come from the user's system
)
# We ship only those Linux system libraries that differ between distributions, or that desktops often lack. All others
# must come from the user's system, so that they fit its drivers, fonts and themes.
_SHIPPED_ON_LINUX = re.compile(
    r"lib(python|ssl\.|crypto\.|sqlite3|ffi|bz2|lzma|expat|mpdec|uuid|xcb-(cursor|icccm|image|keysyms|render-util|util))"
)


@functools.cache
def _qt_modules() -> set[str]:
    """Returns the names of the Qt modules that the program imports."""
    sources = (path.read_text("utf-8") for path in (product.ROOT / "app").rglob("*.py"))
    return {name for source in sources for name in re.findall(r"\bPySide6\.Qt(\w+)", source)}


def unused_modules() -> list[str]:
    qt = [module.name for module in pkgutil.iter_modules(PySide6.__path__) if module.name.startswith("Qt")]
    return [*_UNUSED_MODULES, *(f"PySide6.{name}" for name in qt if name[2:] not in _qt_modules())]


def start_up_scripts(scripts: Iterable[Item], entry: str) -> list[Item]:
    """Returns the scripts that run when the program `entry` starts.

    PyInstaller's hook for Qt is left out. It would load Qt for the command line, and pass our plugins on to the user's
    editor.
    """
    unwanted = {"pyi_rth_pyside6", "command", "window", "askpass"} - {entry}
    return [script for script in scripts if script[0] not in unwanted]


def needed(files: Iterable[Item]) -> list[Item]:
    return [file for file in dict.fromkeys(files) if _is_needed(*file)]


def _is_needed(name: str, source: str, kind: str) -> bool:
    name = name.replace("\\", "/")
    if plugin := _QT_PLUGIN.match(name):
        return plugin[1] in _QT_PLUGINS and bool(re.fullmatch(_QT_PLUGINS[plugin[1]], plugin[2]))
    if library := _QT_LIBRARY.search(name):
        return library[1] in _qt_modules() | _QT_FOR_PLUGINS
    if kind == "BINARY" and is_from_system(source):
        return bool(_SHIPPED_ON_LINUX.match(name))
    return not _UNUSED_FILES.search(name)


def is_from_system(source: str) -> bool:
    """Returns whether a Linux distribution installed this library.

    On other systems, such libraries come with Python.
    """
    return sys.platform == "linux" and source.startswith(("/lib", "/usr/lib")) and "site-packages" not in source
