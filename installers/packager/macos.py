"""The disk image for macOS, signed and notarized if the environment has credentials."""

import json
import os
import time
from pathlib import Path

from installers.packager import product
from installers.packager.tools import BuildFailed, run

APP = f"{product.NAME}.app"
ENTITLEMENTS = product.INSTALLERS / "macos/entitlements.plist"
_OLDEST_MACOS = "14.4"  # Qt 6.12's libraries are built for this version, though the name of their wheel says 14.0
_NOTARY = {"--apple-id": "APPLE_ID", "--team-id": "APPLE_TEAM_ID", "--password": "APPLE_APP_PASSWORD"}
_IMAGE_TRIES = 3
# macOS asks the user before a program first opens one of these places, and shows the program's reason.
_PROTECTED_PLACES = {
    "DesktopFolder": "on your desktop",
    "DocumentsFolder": "in your Documents folder",
    "DownloadsFolder": "in your Downloads folder",
    "FileProviderDomain": "in your cloud folders",
    "NetworkVolumes": "on network disks",
    "RemovableVolumes": "on removable disks",
}


def identity() -> str | None:
    """Returns the signing identity, if one is set.

    With an identity, PyInstaller signs every binary and the app for the hardened runtime. Without one, it signs ad hoc.
    """
    return os.environ.get("APPLE_SIGNING_IDENTITY") or None


def info_plist() -> dict[str, object]:
    """Returns what the bundle's Info.plist needs besides the names, icon and version that PyInstaller writes."""
    return {
        "CFBundleExecutable": "hpcferry",
        "CFBundleVersion": product.VERSION,
        "LSApplicationCategoryType": "public.app-category.utilities",
        "LSBackgroundOnly": False,  # PyInstaller would set it, since the same program is the command line
        "LSMinimumSystemVersion": _OLDEST_MACOS,
        "NSAppleEventsUsageDescription": "HPC Ferry opens Terminal or switches your VPN when you ask for that.",
        "NSHighResolutionCapable": True,
        "NSHumanReadableCopyright": product.AUTHORS,
        "NSLocalNetworkUsageDescription": "HPC Ferry connects to the servers that you choose.",
        **{
            f"NS{key}UsageDescription": f"HPC Ferry shows your files {place}, and transfers those that you choose."
            for key, place in _PROTECTED_PLACES.items()
        },
    }


def pack(frozen: Path, into: Path, *, quick: bool) -> list[Path]:
    login = _notary_login()
    image = into / f"hpcferry-{product.VERSION}-macos-{product.PROCESSOR}.dmg"
    shown = frozen / "image"
    shown.mkdir()
    app = (frozen / APP).rename(shown / APP)
    (shown / "Applications").symlink_to("/Applications")
    run("codesign", "--verify", "--deep", "--strict", app)
    if login:  # the app needs its own notarization ticket, so that its first start works offline
        run("ditto", "-c", "-k", "--keepParent", app, frozen / "app.zip")
        _notarize(frozen / "app.zip", app, login)
    _make_image(shown, image, "UDRO" if quick else "ULMO")
    if signer := identity():
        run("codesign", "--sign", signer, "--timestamp", image)
    if login:
        _notarize(image, image, login)
    return [image]


def _notary_login() -> list[str]:
    """Returns the login options for notarytool, or an empty list if the build is not to be notarized."""
    missing = [name for name in (*_NOTARY.values(), "APPLE_SIGNING_IDENTITY") if not os.environ.get(name)]
    if set(missing) >= set(_NOTARY.values()):
        return []
    if missing:
        raise BuildFailed(f"Notarizing also needs {' and '.join(missing)}.")
    return [word for option, name in _NOTARY.items() for word in (option, os.environ[name])]


def _make_image(folder: Path, image: Path, kind: str) -> None:
    """Creates the disk image.

    This can take several tries, because hdiutil finds its own volume busy while the system's malware scan reads it.
    """
    for tries_left in reversed(range(_IMAGE_TRIES)):
        try:
            options = ("-ov", "-fs", "HFS+", "-format", kind, "-volname", product.NAME)
            run("hdiutil", "create", *options, "-srcfolder", folder, image)
            return
        except BuildFailed as error:
            if not tries_left or "busy" not in str(error):
                raise
            time.sleep(10)


def _notarize(upload: Path, target: Path, login: list[str]) -> None:
    verdict = json.loads(run("xcrun", "notarytool", "submit", upload, *login, "--wait", "--output-format", "json"))
    if verdict["status"] != "Accepted":  # notarytool exits with status 0 even after a rejection
        reasons = run("xcrun", "notarytool", "log", verdict["id"], *login)
        raise BuildFailed(f"Apple did not accept {target.name}.\n{reasons}")
    run("xcrun", "stapler", "staple", target)
