"""Whatever an SFTP server replies, we get a usable value or one of our own errors."""

import contextlib
import itertools
import struct
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hpcferry.endpoints.sftp.client import SftpClient
from hpcferry.endpoints.sftp.compression import Compressors
from hpcferry.endpoints.sftp.endpoint import SftpEndpoint
from hpcferry.endpoints.sftp.window import Window, Windows
from hpcferry.model.errors import FerryError
from hpcferry.model.files import paths
from hpcferry.ssh.sftp_packets import Framer, Malformed, PacketType, Status, header, string, u32, u64
from tests.faults.fuzzing import Scripted, fuzz, mangled, run_strictly

ATTRIBUTES = struct.pack(">IQIIIII", 0x8000000F, 5, 1, 1, 0o100644, 7, 7) + u32(1) + string(b"x") + string(b"y")
EXTENSIONS = b"".join(string(name + b"@openssh.com") + string(b"1") for name in (b"limits", b"statvfs"))
LIMITS = u64(1 << 18) * 3 + u64(100)


def names(*listed):
    return u32(len(listed)) + b"".join(string(name) + string(b"-rw") + ATTRIBUTES for name in listed)


def status(code):
    return PacketType.STATUS, u32(code) + string(b"words") + string(b"en")


async def listing(endpoint):
    return all(paths.is_plain_name(entry.name) for entry in await endpoint.list_folder(b"/x"))


async def looking(endpoint):
    return 0 <= (await endpoint.stat(b"/x")).size < 1 << 63


async def resolving(endpoint):
    return (await endpoint.resolve(b"x")).startswith(b"/")


async def following(endpoint):
    return b"\0" not in await endpoint.read_link(b"/x")


async def measuring(endpoint):
    return (await endpoint.free_space(b"/x") or 0) < 1 << 63  # the number must fit into the journal


async def reading(endpoint):
    return len(await (await endpoint.open_reader(b"/x", 5)).read(0, 5)) <= 5


async def writing(endpoint):
    writer = await endpoint.open_writer(b"/x", 5, create=True)
    await writer.write(0, b"hello")
    return await writer.close() is None


HANDLE = (PacketType.HANDLE, string(b"h"))
NAME = (PacketType.NAME, names(b"/y"))
ATTRS = (PacketType.ATTRS, ATTRIBUTES)
REPLIES = {
    listing: [HANDLE, (PacketType.NAME, names(b".", b"one", b"two")), *[status(Status.EOF)] * 100],
    looking: [ATTRS],
    resolving: [NAME, ATTRS],
    following: [NAME, ATTRS],
    measuring: [(PacketType.EXTENDED_REPLY, u64(4096) * 11)],
    reading: [HANDLE, (PacketType.DATA, string(b"hello"))],
    writing: [HANDLE, status(Status.OK), status(Status.OK)],
}


def talk(use, replies):
    """Calls `use` with an endpoint whose server sends `replies` in order and then hangs up."""
    replies = list(replies)
    framer = Framer()

    def answer(data):
        asked = framer.feed(data)
        given = [(request.number, *replies.pop(0)) for request in asked if replies]
        output = b"".join(header(kind, number, len(body)) + body for number, kind, body in given)
        hang_up = len(given) < len(asked)
        return output, hang_up

    async def work(loop):
        with contextlib.closing(SftpClient("a", Scripted(loop, answer))) as client:
            await client.start()
            await client.limits.result()
            session = SimpleNamespace(site="a", browsing=client, data=[client], is_openssh=False)
            session.windows, session.compressors = Windows(Window(), Window()), Compressors([], None)
            return await use(SftpEndpoint(session))

    return run_strictly(work)


def valid_replies(use):
    return [(PacketType.VERSION, EXTENSIONS), (PacketType.EXTENDED_REPLY, LIMITS), *REPLIES[use]]


@pytest.mark.parametrize("use", REPLIES, ids=lambda use: use.__name__)
def test_a_mangled_reply_gives_a_usable_value_or_a_clear_error(use):
    assert talk(use, valid_replies(use))

    @fuzz(120)
    @given(st.data())
    def check(data):
        replies = valid_replies(use)
        at = data.draw(st.integers(0, min(4, len(replies) - 1)))
        kind, body = data.draw(st.just(replies[at]) | st.sampled_from([*replies[:5], *map(status, range(9))]))
        # The first reply stays a greeting. The client takes any other data for the output of a shell start-up file, and
        # then waits a long time for the greeting.
        replies[at] = kind if at else PacketType.VERSION, data.draw(mangled(body))
        try:
            assert talk(use, replies)
        except FerryError as error:
            assert "\x1b" not in str(error)

    check()


def test_free_space_beyond_belief_counts_as_unknown():
    replies = [*valid_replies(measuring)[:2], (PacketType.EXTENDED_REPLY, b"\xff" * 88)]
    assert talk(lambda endpoint: endpoint.free_space(b"/x"), replies) is None


def test_a_server_cannot_make_us_cut_a_file_into_single_bytes():
    async def sizes(endpoint):
        limits = await endpoint.session.browsing.limits.result()
        return limits.read_size, limits.write_size

    assert talk(sizes, [(PacketType.VERSION, EXTENSIONS), (PacketType.EXTENDED_REPLY, u64(1) * 4)]) == (1024, 1024)


@fuzz(300)
@given(mangled(b"".join(header(kind, 1, len(body)) + body for kind, body in (HANDLE, NAME, ATTRS))), st.integers(1, 40))
@example(u32(1 << 31) + bytes(5), 1)
def test_packets_do_not_depend_on_how_the_stream_is_cut(data, step):
    def packets(pieces):
        framer = Framer()
        with contextlib.suppress(Malformed):
            return [(packet.kind, packet.number) for packet in itertools.chain.from_iterable(map(framer.feed, pieces))]
        return "malformed"

    assert packets(data[at : at + step] for at in range(0, len(data), step)) == packets([data])
