"""The checks of the Windows and macOS packages that can run on Linux. A script stands in for Apple's programs."""

import json
import plistlib

import PySide6
import pytest
from PySide6.QtGui import QImageReader

from installers.packager import icons, macos, qt_notices, windows
from installers.packager.product import ROOT
from installers.packager.tools import BuildFailed
from tests.rig.systems import require_unix
from tests.rig.trees import write

APPLE = {
    "APPLE_SIGNING_IDENTITY": "Developer ID Application: Test",
    "APPLE_ID": "test@example.org",
    "APPLE_TEAM_ID": "TEAM",
    "APPLE_APP_PASSWORD": "secret",
}


@pytest.mark.needs_linux("makensis")
def test_the_windows_installer_compiles_without_warnings_and_asks_for_no_administrator(tmp_path):
    write(tmp_path / "frozen/hpcferry/hpcferry.exe")
    (installer,) = windows.pack(tmp_path / "frozen", tmp_path, quick=True)
    assert b'requestedExecutionLevel level="asInvoker"' in installer.read_bytes()


@pytest.mark.parametrize(("write_icon", "largest"), [(icons.write_ico, 256), (icons.write_icns, 1024)])
def test_the_icons_hold_pictures_up_to_the_largest_size(write_icon, largest, tmp_path):
    reader = QImageReader(str(write_icon(tmp_path)))
    pictures = [reader.read() for number in range(reader.imageCount()) if reader.jumpToImage(number)]
    picture = max(pictures, key=lambda image: image.width())
    assert (picture.width(), picture.pixelColor(largest // 2, largest // 10).name()) == (largest, "#2677b5")


def test_qt_is_not_newer_than_its_third_party_notices():
    assert PySide6.__version_info__[:2] <= qt_notices.CHECKED_FOR_QT, qt_notices.__doc__


def test_the_app_gives_a_reason_for_each_permission_that_macos_asks_for():
    plist = plistlib.loads(plistlib.dumps(macos.info_plist()))
    places = ("DesktopFolder", "DocumentsFolder", "DownloadsFolder", "NetworkVolumes", "RemovableVolumes")
    for permission in ("AppleEvents", "LocalNetwork", "FileProviderDomain", *places):
        assert plist[f"NS{permission}UsageDescription"].startswith("HPC Ferry ")
    # Without this entitlement, a signed app cannot even ask whether it may open Terminal.
    assert plistlib.loads(macos.ENTITLEMENTS.read_bytes())["com.apple.security.automation.apple-events"] is True


def test_the_finder_starts_the_main_program_with_a_window_on_the_macos_that_the_manual_names():
    plist = macos.info_plist()
    assert (plist["CFBundleExecutable"], plist["LSBackgroundOnly"]) == ("hpcferry", False)
    assert all(part.isdecimal() for part in plist["CFBundleVersion"].split("."))
    assert f"macOS {plist['LSMinimumSystemVersion']} or newer" in (ROOT / "docs/installing.md").read_text("utf-8")


@pytest.fixture
def pack_for_macos(tmp_path, monkeypatch):
    """Returns a function that packs for macOS, and that returns the first two words of each command that ran."""
    require_unix("shell scripts that stand in for Apple's programs")

    def pack(variables, verdict="Accepted"):
        answer = json.dumps({"id": "1", "status": verdict})
        script = f"#!/bin/sh\necho \"${{0##*/}} $1\" >>'{tmp_path}/ran'\necho '{answer}'\n"
        for name in ("codesign", "ditto", "hdiutil", "xcrun"):
            write(tmp_path / "apple" / name, script.encode(), mode=0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "apple"))
        for name in APPLE:
            monkeypatch.setenv(name, variables.get(name, ""))  # GitHub passes a missing secret as an empty string
        (tmp_path / "frozen" / macos.APP).mkdir(parents=True)
        macos.pack(tmp_path / "frozen", tmp_path, quick=True)
        return (tmp_path / "ran").read_text().splitlines()

    return pack


def test_without_credentials_the_image_is_made_and_apple_is_not_asked(pack_for_macos):
    assert pack_for_macos({}) == ["codesign --verify", "hdiutil create"]


def test_with_credentials_the_app_has_its_ticket_before_it_goes_into_the_image(pack_for_macos):
    notarize = ["xcrun notarytool", "xcrun stapler"]
    assert pack_for_macos(APPLE)[2:] == [*notarize, "hdiutil create", "codesign --sign", *notarize]


def test_a_refusal_by_apple_fails_the_build(pack_for_macos):
    with pytest.raises(BuildFailed, match="did not accept"):
        pack_for_macos(APPLE, "Invalid")


def test_half_of_the_credentials_fail_the_build(pack_for_macos):
    with pytest.raises(BuildFailed, match="needs APPLE_TEAM_ID"):
        pack_for_macos(APPLE | {"APPLE_TEAM_ID": ""})
