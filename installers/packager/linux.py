"""Builds the portable archive and the .deb."""

import datetime
import gzip
import os
import shutil
import string
from pathlib import Path

from installers.packager import debian, icons, man_page, product
from installers.packager.tools import run

_SOURCES = product.INSTALLERS / "linux"


def pack(frozen: Path, into: Path, *, quick: bool) -> list[Path]:
    program = frozen / "hpcferry"
    # Python's own binaries can consist mostly of debugging symbols, so they are stripped. The libraries of wheels are
    # not, because stripping can break a relocated library.
    run("strip", "--strip-unneeded", *program.glob("_internal/libpython*"), *program.glob("_internal/**/lib-dynload/*"))
    _write_shared_files(program / "share")
    shutil.copy(_SOURCES / "add-to-menu", program)
    (program / "licences").symlink_to("_internal/licences")
    run("chmod", "-R", "u=rwX,go=rX", program)
    archive = into / f"hpcferry-{product.VERSION}-linux-{product.PROCESSOR}.tar{'' if quick else '.xz'}"
    compressing = [] if quick else ["--use-compress-program=xz -9 -T1"]
    run("tar", "-c", *compressing, "--owner=0", "--group=0", "--sort=name", "-f", archive, "-C", frozen, program.name)
    return [archive, debian.pack(program, into, quick=quick)]


def _write_shared_files(share: Path) -> None:
    homepage = os.environ.get("HPCFERRY_HOMEPAGE")
    metainfo = string.Template((_SOURCES / "metainfo.xml").read_text("utf-8")).substitute(
        identifier=product.IDENTIFIER,
        version=product.VERSION,
        date=datetime.date.today(),
        homepage=f'<url type="homepage">{homepage}</url>' if homepage else "",
    )
    files = {
        "applications/hpcferry.desktop": (_SOURCES / "hpcferry.desktop").read_bytes(),
        f"metainfo/{product.IDENTIFIER}.metainfo.xml": metainfo.encode(),
        "man/man1/hpcferry.1.gz": gzip.compress(man_page.text().encode(), mtime=0),
        "icons/hicolor/scalable/apps/hpcferry.svg": product.ICON.read_bytes(),
        **{f"icons/hicolor/{size}x{size}/apps/hpcferry.png": icons.png(size) for size in (48, 64, 128, 256)},
    }
    for name, content in files.items():
        (share / name).parent.mkdir(parents=True, exist_ok=True)
        (share / name).write_bytes(content)
