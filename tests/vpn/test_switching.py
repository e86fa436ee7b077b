"""Switching by the user's commands, and the settings that hold them."""

import shlex

import pytest

from hpcferry.config.settings_file import SettingsFile
from hpcferry.model.errors import BadInput
from hpcferry.model.jobs.status import JobState
from hpcferry.model.questions import SwitchAway
from hpcferry.model.settings import Settings, Vpn
from hpcferry.system.home import prepare
from hpcferry.vpn import presets
from tests.rig.center import eventually
from tests.rig.trees import write


def give_commands(ferry, net, **options):
    for center in (net.a, net.b):
        up, down = (f"kill -{signal} {center.link_pid}" for signal in ("USR2", "USR1"))
        ferry.engine.save_vpn(Vpn(center.name.upper(), up, down, **options)).result()


def start(ferry, net):
    write(net.a.root / "f")
    net.switch("a")
    ferry.start(net.a.at("f"), net.b.at())


def test_commands_run_only_on_request_unless_automatic(ferry, net):
    give_commands(ferry, net)
    start(ferry, net)
    assert net.next_need(ferry).can_switch and not net.b.logins
    ferry.engine.switch_vpn().result()
    assert ferry.end().status.state is JobState.DONE


def test_a_command_that_fails_leads_to_a_prompt_that_quotes_it(ferry, net, tmp_path):
    ferry.engine.save_vpn(
        Vpn("B", f"echo x >> {tmp_path}/tries; echo No secrets given; exit 4", automatic=True)
    ).result()
    start(ferry, net)
    assert "failed with status 4. No secrets given" in net.next_need(ferry).message
    net.switch("b")
    assert ferry.end().status.state is JobState.DONE and (tmp_path / "tries").read_text() == "x\n"


@pytest.mark.parametrize("allowed", [True, False])
def test_switching_away_from_a_running_job_is_asked_about(ferry, centers, net, allowed):
    busy = centers.start("busy", faults={"hold": ["read"]})
    write(busy.root / "download")
    ferry.start(busy.at("download"), busy.home)
    eventually(lambda: "read" in dict(busy.requests))
    give_commands(ferry, net, automatic=True)
    ferry.answers = [allowed]
    start(ferry, net)
    assert (net.next_need(ferry) is None) == allowed == bool(net.b.logins)
    assert ferry.questions == [SwitchAway("b", "B", ("download",))]


@pytest.mark.needs_linux("the presets of Linux")
def test_a_profiles_name_stays_one_word_in_every_preset():
    assert len(presets.presets()) >= 5
    for preset in presets.presets():
        assert "Uni's $(VPN)" in shlex.split(presets.commands(preset.key, " Uni's $(VPN) ")[0])


@pytest.mark.needs_linux("the presets of Linux")
def test_the_command_line_sets_vpns_and_the_cache_and_keeps_comments(command, home, tmp_path):
    write(home / "settings.toml", b'# mine\r\n[cache]\r\nLimit = "1,5 GB"  # the stick\r\n')
    assert (
        command("vpns", "set", "TU D", "--preset", "networkmanager", "--profile", "TU D", "--automatic").returncode == 0
    )
    [vpn] = command("vpns", "--json").events
    assert (vpn["connect"], vpn["automatic"]) == ("nmcli connection up id 'TU D'", True)
    [cache] = command("cache", "--json", "--folder", tmp_path, "--limit", "2 MB").events
    assert (cache["limit"], cache["path"].startswith(str(tmp_path))) == (2_000_000, True)
    assert command("cache", "--folder", tmp_path / "no/such").returncode == 2
    assert [command("vpns", "remove", "tu d").returncode for _ in range(2)] == [0, 1]
    assert b'# mine\r\n[cache]\r\nLimit = "2 MB"  # the stick\r\n' in (home / "settings.toml").read_bytes()
    assert SettingsFile(home).load() == Settings(str(tmp_path), "2 MB")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[cache]\nlimit = 20", "too small"),
        ("[cache]\nsize = 1", "no setting"),
        ('[vpns.x]\nautomatic = "maybe"', "true or"),
    ],
)
def test_a_mistake_in_the_settings_is_named(home, text, words):
    prepare(home)
    (home / "settings.toml").write_text(text)
    with pytest.raises(BadInput, match=f"settings.toml.*{words}"):
        SettingsFile(home).load()


def test_a_command_that_stays_is_left_running_and_the_site_answering_decides(ferry, net, tmp_path):
    stay = f"kill -USR2 {net.b.link_pid}; while [ ! -e {tmp_path}/quit ]; do sleep 0.05; done; touch {tmp_path}/ended"
    ferry.engine.save_vpn(Vpn("B", stay, automatic=True)).result()
    start(ferry, net)
    try:
        assert net.next_need(ferry) is None and ferry.end().status.state is JobState.DONE
        ferry.engine.close()
    finally:
        (tmp_path / "quit").touch()
    eventually((tmp_path / "ended").exists)


def test_a_command_that_stays_without_effect_leads_to_a_prompt(ferry, net, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcferry.routes.hop.vpn_switching.CONNECT_SECONDS", 0.1)
    stay = f"while [ ! -e {tmp_path}/quit ]; do sleep 0.05; done; echo Wrong code; exit 1"
    ferry.engine.save_vpn(Vpn("B", stay, automatic=True)).result()
    start(ferry, net)
    try:
        assert "is still running, but the site does not answer" in net.next_need(ferry).message
    finally:
        (tmp_path / "quit").touch()
    assert "failed with status 1. Wrong code" in net.next_need(ferry).message
