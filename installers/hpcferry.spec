# PyInstaller's recipe for every system: one folder with the window, the command line and the askpass program.
# installers/build runs it, and then packs that folder.

import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_submodules, copy_metadata

sys.path.insert(0, str(Path(SPECPATH).parent))

from installers.packager import contents, icons, licences, macos, product, windows

entries, work = product.INSTALLERS / "entries", Path(workpath)
on_windows, on_macos = sys.platform == "win32", sys.platform == "darwin"


def analyse(*scripts, **options):
    analysis = Analysis(
        [str(entries / f"{script}.py") for script in scripts],
        pathex=[str(product.ROOT / "app")],
        excludes=contents.unused_modules(),
        runtime_hooks=[str(entries / "environment.py")],
        **options,
    )
    return analysis, PYZ(analysis.pure)


def program(name, script, analysis, modules, **options):
    if on_windows:
        options |= {"icon": str(icons.write_ico(work)), "version": windows.version_resource(name)}
    if on_macos and macos.identity():
        # It takes entitlements to send Apple events, and to make code at run time, as ctypes and cffi do.
        options |= {"codesign_identity": macos.identity(), "entitlements_file": str(macos.ENTITLEMENTS)}
    scripts = contents.start_up_scripts(analysis.scripts, script)
    return EXE(modules, scripts, exclude_binaries=True, name=name, upx=False, **options)


main, main_modules = analyse(
    "command",
    *["window"] * on_windows,
    datas=[
        (str(product.ROOT / "resources"), "hpcferry/resources"),
        (str(product.ROOT / "docs"), "hpcferry/manual"),
        *copy_metadata("hpcferry"),
    ],
    hiddenimports=collect_submodules("rich._unicode_data"),
)
askpass, askpass_modules = analyse("askpass")

programs = [program("hpcferry", "command", main, main_modules)]
programs.append(program("hpcferry-askpass", "askpass", askpass, askpass_modules))
if on_windows:
    programs.append(program("hpcferry-window", "window", main, main_modules, console=False))

files = contents.needed(main.binaries + main.datas + askpass.binaries)
files += licences.gather([*main.pure, *files], work)
folder = COLLECT(*programs, files, name="hpcferry", upx=False)

if on_macos:
    BUNDLE(
        folder,
        name=macos.APP,
        icon=str(icons.write_icns(work)),
        bundle_identifier=product.IDENTIFIER,
        version=product.VERSION,
        info_plist=macos.info_plist(),
    )
