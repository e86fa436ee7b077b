"""The installer for Windows."""

import os
import re
import shutil
from pathlib import Path

from installers.packager import icons, product
from installers.packager.tools import run

_NUMBERS = (*map(int, re.findall(r"\d+", product.VERSION)[:3]), 0)


def pack(frozen: Path, into: Path, *, quick: bool) -> list[Path]:
    program = frozen / "hpcferry"
    installer = into / f"hpcferry-{product.VERSION}-windows-{product.PROCESSOR}-setup.exe"
    settings = {
        "PROGRAM": program,
        "INSTALLER": installer,
        "ICON": icons.write_ico(frozen),
        "VERSION": product.VERSION,
        "NUMBERS": ".".join(map(str, _NUMBERS)),
        "AUTHORS": product.AUTHORS,
        "KILOBYTES": sum(path.stat().st_size for path in program.rglob("*")) // 1024,
        "COMPRESSOR": "zlib" if quick else "lzma",
    }
    # The installer of NSIS does not put NSIS on the PATH.
    usual = shutil.which("makensis.exe", path=os.path.join(os.environ.get("PROGRAMFILES(X86)", ""), "NSIS"))
    definitions = (f"-D{name}={value}" for name, value in settings.items())
    run(usual or "makensis", "-WX", "-V2", *definitions, product.INSTALLERS / "windows/hpcferry.nsi")
    return [installer]


def version_resource(program: str) -> object:
    """Returns the version resource, from which the taskbar and the Task Manager take the program's name."""
    from PyInstaller.utils.win32 import versioninfo as info  # this module can be imported on Windows only

    texts = {
        "FileDescription": product.NAME,
        "ProductName": product.NAME,
        "FileVersion": product.VERSION,
        "ProductVersion": product.VERSION,
        "LegalCopyright": product.AUTHORS,
        "OriginalFilename": f"{program}.exe",
    }
    english = info.StringTable("040904B0", [info.StringStruct(name, text) for name, text in texts.items()])
    return info.VSVersionInfo(
        info.FixedFileInfo(filevers=_NUMBERS, prodvers=_NUMBERS),
        [info.StringFileInfo([english]), info.VarFileInfo([info.VarStruct("Translation", [0x409, 0x4B0])])],
    )
