import subprocess

import pytest

from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.direct import Way
from hpcferry.model.jobs.status import JobState
from tests.rig.center import PASSWORD, eventually
from tests.rig.direct import SINGLE_PURPOSE, Cluster, direct, save_sites
from tests.rig.trees import names, snapshot, write

THEIR_LINES = b'# mine \xff\r\n\nfrom="10.0.0.0/8" ssh-ed25519 AAAA old  \nssh-rsa BBBB no end of line'


@pytest.mark.parametrize("pushes", [True, False], ids=["push", "pull"])
@pytest.mark.parametrize("tool", ["mover", "rrsync"])
def test_the_key_cannot_run_a_command_or_leave_its_folder_or_direction(ferry, a, b, home, pushes, tool):
    starter, other = (a, b) if pushes else (b, a)
    if tool == "rrsync":
        starter.without_python()
    save_sites(home, f"[sites.{other.name}]\noutgoing_ssh = false")
    write(a.root / "run/f")
    write(other.root / "outside", b"secret")
    write(starter.home / "loot/planted")
    keys = write(other.home / ".ssh/authorized_keys", THEIR_LINES, mode=0o640)
    (other.root / "run").mkdir(exist_ok=True)
    (other.root / "run/door").symlink_to(other.root)
    loot = starter.home / "loot"
    rsync = 'rsync -r -e "$real -F config -S $socket"'
    tries = [
        f'"$real" -F config -S $socket x touch {other.root}/ran',
        f'echo "get {other.root}/outside {loot}" | sftp -F config -o ControlPath=$socket -b - x',
        *(f"{rsync} {loot}/planted x:{place}" for place in (("../", "door/") if pushes else ("../", "door/", "./"))),
        *(f"{rsync} x:{place} {loot}/" for place in ("../outside", "door/outside", other.root / "outside")),
        *([f"{rsync} x:./ {loot}/"] if pushes else []),
        '"$real" -F config -S $socket -W 127.0.0.1:%d x </dev/null' % other.port,  # noqa: UP031
    ]
    starter.around_login(
        before=f"cp {keys} {starter.home}/seen",
        after='socket=$(echo "$*" | grep -o "/tmp/hpcferry-[0-9a-f]*/s")\n'
        + "".join(f"{attempt} && echo WORKED: {number}\n" for number, attempt in enumerate(tries)),
    )
    assert direct(ferry, a.at("run"), b.at(), answers=[SINGLE_PURPOSE]).status.state is JobState.DONE
    told = (starter.home / "thief").read_text()
    assert "WORKED" not in told, told
    assert ("SSH_ORIGINAL_COMMAND does not run rsync" if tool == "rrsync" else "only run a lane") in told, told
    assert names(loot) == ["planted"]
    assert names(other.root) == ["outside", "run"]
    assert (b.root / "run/f").read_bytes() == b"data"
    ours = (starter.home / "seen").read_bytes().removeprefix(THEIR_LINES + b"\n").decode()
    assert ours.startswith('restrict,expiry-time="20')
    rrsync = f'rrsync {"-wo -munge -no-del -no-lock" if pushes else "-ro"} {other.root}/run"'
    assert (rrsync if tool == "rrsync" else '/mover.py"') in ours
    assert (keys.read_bytes(), keys.stat().st_mode & 0o777, names(keys.parent)) == (THEIR_LINES, 0o640, [keys.name])
    assert ferry.engine.issued_keys().result() == []


def test_the_key_works_where_no_key_of_the_users_does_and_replaces_files(ferry, centers, a):

    b = centers.start("b", kind=Cluster, sshd="PasswordAuthentication yes")
    b.authorized_keys.write_text("")
    for name in ("x/deep/f", "y/g"):
        write(a.root / name, b"new")
        write(b.root / name, b"older")
    ended = direct(
        ferry, a.at("x"), a.at("y"), b.at(), answers=[PASSWORD, SINGLE_PURPOSE], on_conflict=OnConflict.OVERWRITE
    )
    assert (ended.files_copied, ferry.questions[1].offer.ways) == (2, [Way.SINGLE_PURPOSE_KEY])
    assert all(snapshot(b.root / name) == snapshot(a.root / name) for name in "xy")
    assert names(b.home / ".ssh") == []


@pytest.mark.parametrize(
    "folder", ["{home}", "{home}/.config/x", "{top}", "{root}/dotfiles", "{root}/keys", "{root}/linked"]
)
def test_the_key_never_gives_access_to_ssh_or_start_up_files(ferry, a, b, home, folder):
    save_sites(home, "[sites.b]\noutgoing_ssh = false")
    write(a.root / "f")
    write(b.root / "dotfiles/.zshrc")
    (b.root / "keys").mkdir()
    (b.home / ".ssh").symlink_to(b.root / "keys")
    (b.home / ".bashrc").symlink_to(write(b.root / "linked/bashrc", b""))
    place = folder.format(home=b.home, root=b.root, top=b.root.parent)
    ended = direct(ferry, a.at("f"), f"b:{place}", answers=[], way=Way.SINGLE_PURPOSE_KEY)
    assert ended.status.state == JobState.FAILED
    assert "start-up files" in ended.status.message
    assert names(b.root / "keys") == []


def test_a_key_left_by_a_crash_is_listed_and_removed_at_the_next_contact(command, a, b):
    write(a.root / "run/f")
    keys = write(b.home / ".ssh/authorized_keys", THEIR_LINES)
    a.around_login(before=f"touch {a.home}/reached; sleep 60")
    process = command.start("copy", a.at("run"), b.at(), "--route=direct", "--single-purpose-key", "--allow-login")
    eventually((a.home / "reached").exists)
    process.kill()
    command.finish(process)
    with keys.open("ab") as file:
        file.write(b"ssh-ed25519 CCCC added since\n")
    (listed,) = command("agent", "--json").events
    assert (listed["event"], listed["site"], listed["path"]) == ("issued_key", "b", str(b.root / "run"))
    assert b"hpcferry" in keys.read_bytes() and command("ls", b.at()).returncode == 0
    assert keys.read_bytes() == THEIR_LINES + b"\nssh-ed25519 CCCC added since\n"
    assert command("agent", "--json").events == []
    assert subprocess.run(["grep", "-rq", "PRIVATE KEY", a.home, b.home]).returncode == 1
