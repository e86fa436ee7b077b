"""The window shares its logins with commands, and uses those that `hpcferry login` keeps."""

import pytest

from hpcferry.gui.commands import Command
from hpcferry.model.jobs.status import JobState
from tests.rig.logins import KEY_AND_CODE, as_from_cron, no_holder_left, records, with_code
from tests.rig.trees import names, write
from tests.rig.user import rows, words


@pytest.fixture
def coded(centers, home):
    center = centers.start("a", **KEY_AND_CODE)
    write(center.root / "run/f")
    with no_holder_left(home):
        yield center


def test_the_window_ten_commands_and_a_job_from_cron_need_one_code(open_window, command, coded, tmp_path):
    user = open_window()
    user.right.navigator.open_site("a")
    user.dialog()
    user.enter(coded.next_code())
    user.until(lambda: user.right.location)
    local = write(tmp_path / "local")
    together = [
        ("ls", coded.at()),
        ("cat", coded.at("run/f")),
        ("du", coded.at()),
        ("find", coded.at(), "f"),
        ("check", "a"),
        ("mkdir", coded.at("new")),
        ("chmod", "600", coded.at("run/f")),
        ("copy", local, coded.at("in")),
        ("copy", coded.at("run"), tmp_path / "out", "--verify", "size"),
    ]
    results = [command.finish(process) for process in [command.start(*arguments) for arguments in together]]
    results.append(command("sync", coded.at("run"), tmp_path / "backup", "--save-as", "nightly"))
    write(coded.root / "run/later")
    results.append(command("run", "nightly", env=as_from_cron()))
    assert [result.stderr for result in results if result.returncode] == []
    assert names(tmp_path / "backup/run") == ["f", "later"]
    assert (coded.root / "in/local").exists()
    assert coded.logins == 1
    assert "logged in until you quit HPC Ferry" in command("sites").stdout


def test_the_window_uses_a_login_in_the_background_and_can_end_it(open_window, command, coded, home, tmp_path):
    assert command("login", "a", env=with_code(coded, tmp_path)).returncode == 0
    write(tmp_path / "here/f")
    user = open_window(tmp_path / "here", coded.at())
    user.until(lambda: rows(user.right) == ["run"] and "connected until" in user.right.chooser.state.text())
    user.drag("f", user.left, user.right)
    user.job(1, JobState.DONE)
    user.window.commands[Command.LOGINS].trigger()
    table = user.dialog().table
    shown = [table.model().index(0, column).data() for column in range(4)]
    assert (shown[0], shown[2], shown[3].startswith("logged in until")) == ("a", "hpcferry login", True)
    table.selectRow(0)
    user.click("Log out")
    user.until(lambda: not table.rows and user.right.chooser.state.text() == "not connected")
    assert (coded.logins, records(home)) == (1, [])


def test_closing_the_window_asks_while_a_command_uses_its_login(open_window, ferry, a):
    user = open_window(a.at(), a.at())
    ferry.list(a.at())
    user.window.logins.reload()
    user.until(lambda: any(login.users for login in user.window.logins.all))
    user.window.close()
    assert "is using this window's login to a" in words(user.dialog())
