"""Builds the .deb, which puts the frozen folder in /usr/lib and lists the system packages that it needs."""

import email.utils
import gzip
import hashlib
import os
import re
import shutil
import string
from pathlib import Path

from installers.packager import product
from installers.packager.tools import BuildFailed, run

_SOURCES = product.INSTALLERS / "linux"
# Maps library names to Debian packages, where the package is not simply the library's name and version number.
_PACKAGES = {
    r"ld-linux.*|lib(c|m|dl|pthread|rt|util|resolv)": "libc6",
    r"lib(glib|gthread|gobject|gio)-2\.0": "libglib2.0-0",
    r"libgcc_s": "libgcc-s1",
    r"libz": "zlib1g",
}
_OPTIONAL = "libqgtk3.so"  # Qt works without this plugin where there is no GTK


def pack(program: Path, into: Path, *, quick: bool) -> Path:
    """Builds the .deb and returns its path. The folder `program` is moved into the package and is gone afterwards."""
    tree = program.with_name("deb")
    processor = run("dpkg", "--print-architecture").strip()
    depends = _dependencies(program)
    maintainer = _maintainer()
    _lay_out(program, tree / "usr", maintainer)
    files = sorted(path for path in tree.rglob("*") if path.is_file() and not path.is_symlink())
    control = string.Template((_SOURCES / "control").read_text("utf-8")).substitute(
        version=product.VERSION,
        processor=processor,
        maintainer=maintainer,
        size=sum(path.stat().st_size // 1024 + 1 for path in files),
        depends=", ".join(depends),
    )
    (tree / "DEBIAN").mkdir()
    (tree / "DEBIAN/control").write_text(control, "utf-8")
    sums = (f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(tree)}\n" for path in files)
    (tree / "DEBIAN/md5sums").write_text("".join(sums), "utf-8")
    run("chmod", "-R", "u=rwX,go=rX,a-s", tree)
    package = into / f"hpcferry_{product.VERSION}_{processor}.deb"
    run("dpkg-deb", "--root-owner-group", *(["-Znone"] if quick else ["-Zxz", "-z9"]), "--build", tree, package)
    return package


def _lay_out(program: Path, usr: Path, maintainer: str) -> None:
    for folder in ("bin", "lib"):
        (usr / folder).mkdir(parents=True)
    (program / "share").rename(usr / "share")
    for portable_only in ("add-to-menu", "licences"):
        (program / portable_only).unlink()
    for path in program.glob("_internal/**/*"):
        if path.is_file():
            path.chmod(0o644)
    program.rename(usr / "lib/hpcferry")
    (usr / "bin/hpcferry").symlink_to("../lib/hpcferry/hpcferry")
    overrides = usr / "share/lintian/overrides"
    overrides.mkdir(parents=True)
    shutil.copyfile(_SOURCES / "lintian-overrides", overrides / "hpcferry")
    doc = usr / "share/doc/hpcferry"
    doc.mkdir(parents=True)
    (doc / "licences").symlink_to("../../../lib/hpcferry/_internal/licences")
    others = "\nThe licences of the libraries in this package are in /usr/share/doc/hpcferry/licences.\n"
    (doc / "copyright").write_text((product.ROOT / "LICENSE").read_text("utf-8") + others, "utf-8")
    changelog = (
        f"hpcferry ({product.VERSION}) unstable; urgency=medium\n\n  * Release {product.VERSION}.\n\n"
        f" -- {maintainer}  {email.utils.formatdate(localtime=True)}\n"
    )
    (doc / "changelog.gz").write_bytes(gzip.compress(changelog.encode(), mtime=0))


def _maintainer() -> str:
    name = os.environ.get("DEBFULLNAME")
    address = os.environ.get("DEBEMAIL")
    return f"{name or product.AUTHORS} <{address or 'nobody@hpcferry.invalid'}>"


def _dependencies(program: Path) -> list[str]:
    """Returns the Debian packages to depend on, based on the libraries that the binaries link to."""
    libraries = [path for path in program.glob("_internal/**/*.so*") if path.name != _OPTIONAL]
    headers = run("objdump", "--private-headers", program / "hpcferry", *libraries)
    wanted = set(re.findall(r"NEEDED +(\S+)", headers)) - {path.name for path in libraries}
    if lost := sorted(name for name in wanted if name.startswith("libQt6")):
        raise BuildFailed(f"These parts of Qt are left out, but needed: {', '.join(lost)}. See contents.py.")
    glibc = max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", headers))
    return [f"libc6 (>= 2.{glibc})", *sorted({_package_of(name) for name in wanted} - {"libc6"})]


def _package_of(library: str) -> str:
    name, _, number = library.partition(".so.")
    separator = "-" if name[-1].isdigit() else ""
    usual = f"{name.lower()}{separator}{number}"
    return next((package for names, package in _PACKAGES.items() if re.fullmatch(names, name)), usual)
