"""How a session measures its link, tested with a server that answers slowly."""

import asyncio
from types import SimpleNamespace

from hpcferry.endpoints.sftp.client import SftpClient
from hpcferry.endpoints.sftp.session import Session
from hpcferry.model.sites.ssh import SshSite
from hpcferry.ssh.sftp_packets import Framer, PacketType, header, u32
from tests.faults.fuzzing import Scripted, run_strictly


async def slow_session(loop):
    """Returns a session and a function.

    The server sends its greeting, and after that answers only when the function is called.
    """
    framer = Framer()
    waiting = []

    def hold(data):
        asked = list(framer.feed(data))
        waiting.extend(packet.number for packet in asked if packet.kind != PacketType.INIT)
        is_greeting = asked[0].kind == PacketType.INIT
        return header(PacketType.VERSION, 3, 0) if is_greeting else b"", False

    async def answer():
        await asyncio.sleep(0)
        stream._received(b"".join(header(PacketType.STATUS, number, 4) + u32(0) for number in waiting))
        waiting.clear()

    stream = Scripted(loop, hold)
    client = SftpClient("a", stream)
    await client.start()
    link = SimpleNamespace(host=SimpleNamespace(identity="a"), close=lambda: None)
    return Session(SshSite("a"), None, link, client, None), answer


def test_slow_first_replies_do_not_make_a_site_far(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("hpcferry.endpoints.sftp.client.time", SimpleNamespace(monotonic=lambda: clock.now))

    async def work(loop):
        session, answer = await slow_session(loop)
        judged = []
        for milliseconds in (300, 200, 2, 900):
            clock.now = 0
            session.browsing.request(PacketType.REALPATH, b"")
            clock.now = milliseconds / 1000
            await answer()
            judged.append(session.round_trip)
        return judged

    assert run_strictly(work) == [0.3, 0.2, 0.002, 0.002]
