"""The commands sync, compare and verify, and named filters."""

import pytest

from tests.rig.terminal import Terminal
from tests.rig.trees import names, noise, write


@pytest.fixture
def places(a, b):
    write(a.root / "run/new")
    write(a.root / "run/same")
    write(b.root / "run/same")
    write(b.root / "run/old\x1b/x")
    return a.at("run"), b.at()


def test_a_terminal_sees_the_preview_and_has_to_say_yes_to_deleting(command, b, places):
    for reply, status, left in (("", 1, ["old\x1b", "same"]), ("y", 0, ["new", "same"])):
        with Terminal([*command.start_of_line, "sync", *places, "--delete"]) as terminal:
            terminal.wait_for("new        run/new (4 B)")
            terminal.wait_for("delete     run/old\\x1b/ (1 file, 4 B)")
            terminal.answer("delete the extra files permanently? [y/N]", reply)
            assert (terminal.status(), names(b.root / "run")) == (status, left)


def test_a_script_gets_the_preview_and_the_result_as_events(command, b, places):
    assert (command("sync", *places, "--delete", "--dry-run").returncode, len(names(b.root / "run"))) == (0, 2)
    events = [event for event in command("sync", *places, "--delete", "--json").events if event["event"] != "progress"]
    assert [event["event"] for event in events] == ["difference", "difference", "compared", "deleted", "finished"]
    assert [(event["path"], event["change"]) for event in events[:2]] == [("run/new", "new"), ("run/old\x1b", "extra")]
    assert [events[-1][f"files_{key}"] for key in ("copied", "skipped", "deleted")] == [1, 1, 1]


def test_compare_lists_differences_and_verify_fails_on_them(command, a, b, places):
    compared = command("compare", *places, "--all")
    assert (compared.returncode, compared.stdout.splitlines()[-2:]) == (
        0,
        ["same       run/same", "1 new (4 B), 1 the same, 1 only at the destination (4 B)."],
    )
    write(a.root / "run/x.tmp")
    assert command("copy", *places, "--exclude", "*.tmp").returncode == 0
    assert command("verify", 2).returncode == 0
    write(b.root / "run/same", b"DATA")
    failed = command("verify", *places, "--json")
    paths = [event["path"].rpartition("/")[2] for event in failed.events if event["event"] == "file_failed"]
    assert (failed.returncode, sorted(paths)) == (1, ["same", "x.tmp"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_named_filter_shows_what_it_leaves_out_and_a_copy_leaves_out_the_same(command, a, b, tmp_path, encoding):
    for name in ("keep", "x.tmp", "cache/one", "cache/two"):
        write(a.root / "run" / name)
    write(a.root / "run/big", noise(2000))
    file = tmp_path / "ignore"
    file.write_text("*.tmp\r\n# caches\r\ncache/ \r\n", encoding)
    assert command("filters", "set", "lean", "--exclude-from", file, "--exclude-larger", "1,5 kB").returncode == 0
    tried = command("filters", "try", "lean", a.at("run"))
    assert sorted(line.split()[-1] for line in tried.stdout.splitlines()) == ["big", "cache/", "x.tmp"]
    assert "4 files, 2.0 kB" in tried.stderr
    *listed, result = command("copy", a.at("run"), b.at(), "--filter", "lean", "--dry-run").stdout.splitlines()
    assert "".join(listed).count("left out") == 3
    assert result == "1 file would be copied, 2 files and 1 folder left out by the filter lean."
    assert (command("copy", a.at("run"), b.at(), "--filter", "lean").returncode, names(b.root / "run")) == (0, ["keep"])
    mistyped = command("copy", a.at("run"), b.at(), "--filter", "leen")
    assert (mistyped.returncode, "The choices are: lean" in mistyped.stderr) == (2, True)


def test_a_sync_is_saved_only_once_its_preview_is_approved(command, places):
    for reply in "ny":
        with Terminal([*command.start_of_line, "sync", *places, "--delete", "--save-as", "nightly"]) as terminal:
            terminal.answer("[y/N]", reply)
            terminal.status()
        assert ("nightly" in command("saved").stdout) == (reply == "y")
