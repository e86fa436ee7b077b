"""Several programs work on one login at the same time, within the server's limit on channels."""

import asyncio
import contextlib
import re
from pathlib import Path

import pytest

from hpcferry.model.errors import LoginFailed
from hpcferry.model.jobs.status import JobState
from hpcferry.model.sites.checks import CheckResult
from hpcferry.model.sites.ssh import SshSite
from hpcferry.ssh.openssh.process import Process
from hpcferry.ssh.sftp_packets import OPEN_READ, Framer, PacketType, header, string, u32
from hpcferry.ssh.sharing.sftp_channel import SftpChannel
from tests.rig.center import eventually, sftp_server
from tests.rig.direct import Cluster, direct
from tests.rig.ferry import BOTH_TRANSPORTS
from tests.rig.servers import Proftpd
from tests.rig.trees import MIB, noise, snapshot, write


def copy_at_once(programs, center, folder):
    """Each program sends a tree of its own to the center."""
    trees = [folder / f"tree{number}" for number in range(len(programs))]
    for number, tree in enumerate(trees):
        write(tree / "large", noise(5 * MIB, number))
        for small in range(20):
            write(tree / f"small{small}", noise(100, 100 * number + small))
    for program, tree in zip(programs, trees, strict=True):
        program.start(tree, center.at())
    assert [program.end().status.state for program in programs] == [JobState.DONE] * len(programs)
    assert [snapshot(center.root / tree.name) for tree in trees] == list(map(snapshot, trees))


def most_channels_at_once(center):
    most = now = 0
    for change in re.findall(r"(Starting|Close) session", center.log):
        now += 1 if change == "Starting" else -1
        most = max(most, now)
    return most


@BOTH_TRANSPORTS
@pytest.mark.parametrize("limit", [1, 3])
def test_three_programs_copy_at_once_however_few_channels_there_are(window, new_ferry, centers, tmp_path, limit):
    center = centers.start("a", sshd=f"MaxSessions {limit}")
    window.list(center.at())
    copy_at_once([window, new_ferry(), new_ferry()], center, tmp_path)
    assert center.logins == 1


def test_with_the_usual_limit_each_of_three_programs_gets_a_shell(window, new_ferry, centers, tmp_path):
    center = centers.start("a", sshd="LogLevel VERBOSE")
    window.list(center.at())
    programs = [window, new_ferry(), new_ferry()]
    copy_at_once(programs, center, tmp_path)
    for program in programs:
        assert program.engine.check(SshSite("a")).result()[-1].verdict is CheckResult.OK
    assert "no more sessions" not in center.log


def test_the_sites_limit_on_channels_holds_for_all_programs_together(window, new_ferry, centers, home, tmp_path):
    center = centers.start("a", sshd="LogLevel VERBOSE")
    (home / "sites.toml").write_text("version = 1\n[sites.a]\nmax_channels = 3\n")
    window.list(center.at())
    copy_at_once([window, new_ferry(), new_ferry()], center, tmp_path)
    assert most_channels_at_once(center) == 3


def test_the_channels_of_a_guest_are_closed_when_it_leaves(window, ferry, centers, tmp_path):
    center = centers.start("a", sshd="LogLevel VERBOSE")
    window.list(center.at())
    copy_at_once([ferry], center, tmp_path)
    ferry.engine.close()
    eventually(lambda: center.log.count("Starting session") == center.log.count("Close session") + 1)


def test_a_server_that_mixes_up_channels_gets_only_one(window, ferry, centers, tmp_path):
    center = centers.start("a", kind=Proftpd)
    window.list(center.at())
    copy_at_once([window, ferry], center, tmp_path)
    assert [login.users for login in window.engine.logins.all().result()] == [1]


@BOTH_TRANSPORTS
def test_what_start_up_files_print_instead_of_sftp_is_still_shown(window, centers):
    center = centers.start("a", sshd="ForceCommand echo Your account is locked")
    with pytest.raises(LoginFailed, match="Your account is locked"):
        window.list(center.at())


@BOTH_TRANSPORTS
def test_a_guest_sends_directly_with_its_own_guard(window, ferry, centers, transport):
    a, b = (centers.start(name, kind=Cluster) for name in "ab")
    write(a.root / "f")
    window.list(a.at())
    assert direct(ferry, a.at("f"), b.at()).status.state is JobState.DONE
    assert (b.root / "f").read_bytes() == b"data"
    assert not window.questions
    assert a.logins == (1 if transport.value == "builtin" else 2)  # ssh forwards only on a login of its own


def test_a_program_that_dies_leaves_no_open_file_and_no_half_request(tmp_path):
    file = write(tmp_path / "held")

    def packet(kind, number, body):
        return header(kind, number, len(body)) + body

    def is_open(server):
        descriptors = Path(f"/proc/{server._transport.get_pid()}/fd").iterdir()
        return any(descriptor.resolve() == file for descriptor in descriptors)

    async def work():
        server = await Process.spawn([sftp_server()])
        channel = SftpChannel(asyncio.sleep(0, server), lambda _: None, for_data=False)
        dying, staying = channel.attach("dying"), channel.attach("staying")
        replies = asyncio.Queue()
        framer = Framer()
        staying.start(lambda data: list(map(replies.put_nowait, framer.feed(data))), lambda: None)
        assert (await replies.get()).kind == PacketType.VERSION

        async def round_trip():
            for byte in packet(PacketType.STAT, 7, string(bytes(file))):
                staying.write(bytes([byte]))
            reply = await replies.get()
            assert (reply.number, reply.attributes().size) == (7, 4)

        with contextlib.closing(channel):
            opening = packet(PacketType.OPEN, 7, string(bytes(file)) + u32(OPEN_READ) + u32(0))
            dying.write(opening)
            await round_trip()
            assert is_open(server)
            dying.write(opening + opening[:12])
            dying.close()
            await round_trip()
            await round_trip()
            assert not is_open(server)
        await server.ended.wait()

    asyncio.run(work())
