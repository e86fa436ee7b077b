"""The link between two programs that share a login."""

import asyncio
import socket

from hpcferry.ssh.sharing.link import Link


def test_the_reason_for_closing_reaches_a_program_that_is_still_writing():
    async def talk():
        loop, (one, other) = asyncio.get_running_loop(), socket.socketpair()
        _, guest = await loop.create_connection(lambda: Link(is_holder=False), sock=one)
        transport, holder = await loop.create_connection(lambda: Link(is_holder=True), sock=other)
        transport.pause_reading()
        guest.close("cut")
        await asyncio.sleep(0)
        holder.tell("notice")
        transport.resume_reading()
        await guest.wait_until_sent()
        while not holder.closed:
            await asyncio.sleep(0.01)
        await holder.wait_until_sent()
        return holder.farewell

    assert asyncio.run(talk()) == "cut"
