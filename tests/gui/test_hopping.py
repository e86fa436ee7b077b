"""Tests offline panes, and how the window tells the user to switch VPNs."""

import threading

import pytest

from hpcferry.demo.centers import practice_centers
from hpcferry.gui.bridge import Bridge
from hpcferry.gui.commands import Command
from hpcferry.gui.window import Window
from hpcferry.model.jobs.status import JobState
from hpcferry.model.settings import Settings, Vpn
from tests.rig.servers import start_keyring
from tests.rig.trees import snapshot, write
from tests.rig.user import User, rows, words


@pytest.fixture
def notifications(stack, tmp_path, monkeypatch):
    """Acts as the desktop's notification service on a real D-Bus. Returns a list that receives the first message."""
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", start_keyring(stack, tmp_path / "bus"))
    from jeepney import HeaderFields, new_method_return  # it is installed only on Linux
    from jeepney.bus_messages import message_bus
    from jeepney.io.blocking import open_dbus_connection

    bus = stack.enter_context(open_dbus_connection())
    shown = []
    bus.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))

    def serve():
        while (call := bus.receive()).header.fields.get(HeaderFields.member) != "Notify":
            pass
        bus.send(new_method_return(call, "u", (1,)))
        shown.append(call.body[4])

    threading.Thread(target=serve, daemon=True).start()
    return shown


def test_an_offline_pane_remembers_folders_across_restarts_and_allows_a_drag(open_window, net, notifications):
    write(net.a.root / "run/f")
    write(net.a.root / "unseen/g")
    user = open_window(net.a.at("run"), net.b.at())
    user.press("Backspace")
    user.until(lambda: rows(user.left) == ["run", "unseen"])
    user.quit()
    net.switch("b")
    user = open_window()
    user.until(lambda: "as last seen at" in user.left.summary.text() and user.right.location)
    assert rows(user.left) == ["run", "unseen"]
    assert user.left.chooser.state.text() == "needs its VPN"
    user.press("Return")
    user.until(lambda: rows(user.left) == ["f"])
    user.press("Ctrl+L")
    user.enter("../unseen")
    user.until(lambda: user.left.summary.text() == "Not connected")
    user.press("Backspace")
    user.drag("run", user.left, user.right)
    assert not user.window.commands[Command.DELETE].isEnabled()
    banner = user.window.lower_panel.banner
    user.until(lambda: "Switch to the A VPN" in words(banner))
    assert banner.picture.accessibleName() == "The data is on a"
    assert user.until(lambda: notifications) == banner.message.text().splitlines()[:1]
    net.switch("a")
    assert "4 B in 1 file" in words(user.dialog())
    user.click("Start")
    user.until(lambda: "Load 1 of 1 is on this computer" in words(banner))
    assert banner.picture.accessibleName() == "The data is on this computer"
    user.until(lambda: "last seen" not in user.left.summary.text() and "last seen" in user.right.summary.text())
    net.switch("b")
    user.job(1, JobState.DONE)
    user.until(lambda: rows(user.right) == ["run"] and banner.isHidden())


def test_a_drop_onto_a_site_that_was_never_seen_and_declining_the_plan(open_window, net):
    write(net.a.root / "f")
    net.switch("a")
    user = open_window(net.a.at(), "b:inbox")
    user.drag("f", user.left, user.right)
    user.click("Cancel")
    assert user.job(1, JobState.CANCELLED).status.request.destination.path == b"inbox"


def test_the_settings_dialog_fills_in_a_preset_and_explains_a_bad_limit(open_window, net):
    user = open_window(net.a.at(), net.b.at())
    user.until(lambda: user.window.directory.saved)
    user.window.commands[Command.HOP_SETTINGS].trigger()
    dialog = user.dialog().section
    dialog.preset.setCurrentIndex(1)
    dialog.profile.insert("Uni")
    user.click(dialog.automatic)
    dialog.limit.setText("lots")
    user.click("Save")
    user.until(lambda: "is not a size" in words(dialog))
    dialog.limit.setText("1,5 GB")
    user.click("Save")
    user.until(lambda: "Saved." in words(dialog))
    vpn = Vpn("A", "nmcli connection up id Uni", "nmcli connection down id Uni", True)
    assert user.window.bridge.engine.settings().result() == Settings("", "1,5 GB", {"A": vpn})


def test_the_demos_pretend_vpn_makes_a_hop(qtbot, stack, quick_probes):
    demo = stack.enter_context(practice_centers())
    user = User(qtbot, Window(Bridge(demo.ssh_config, demo.home), {}, demo.start, demo=demo.networks))
    stack.callback(user.quit)
    user.until(lambda: user.left.location and user.right.location)
    user.window.pretend_vpn.box.setCurrentText("Lakeside only")
    user.drag("bathymetry.nc", user.left, user.right)
    user.click("Start")
    user.until(lambda: "Switch to the Hilltop VPN" in words(user.window.lower_panel.banner))
    user.window.pretend_vpn.box.setCurrentText("Hilltop only")
    user.job(1, JobState.DONE)
    source, copy = demo.home.parent.rglob("bathymetry.nc")
    assert snapshot(source) == snapshot(copy)
