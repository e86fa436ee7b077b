"""What the fuzz tests share."""

import asyncio
import contextlib

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st


def fuzz(examples):
    """Returns Hypothesis settings that give the same examples on each run, however slow the machine is."""
    phases = [Phase.explicit, Phase.generate]  # the samples are small, and shrinking them takes minutes
    quiet = list(HealthCheck)
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=phases,
        suppress_health_check=quiet,
    )


_PIECES = st.binary(max_size=6) | st.sampled_from(
    [b"\n", b"\r", b" ", b"\0", b"\xff" * 8, b"\xc2\x85", b"-1", b"9" * 30, b"9" * 5000, b"\x1b[2J", b"../", b"*"]
)


@st.composite
def mangled(draw, *samples):
    """Draws one of the samples, with a few parts cut out or replaced."""
    data = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(data)))
        gone = draw(st.sampled_from([0, 0, 1, 4, 1000]))
        data = data[:at] + draw(_PIECES) + data[at + gone :]
    return data


class Scripted:
    """A fake byte stream. It passes each write to `answer`, and delivers the reply in small pieces."""

    def __init__(self, loop, answer):
        self._loop = loop
        self._answer = answer

    def start(self, received, ended):
        self._received = received
        self._ended = ended

    def write(self, data):
        answer, hang_up = self._answer(bytes(data))
        step = max(7, len(answer) // 5)
        for at in range(0, len(answer), step):
            self._loop.call_soon(self._received, answer[at : at + step])
        if hang_up:
            self._loop.call_soon(self._ended)

    def close(self):
        """Does nothing, since the stream holds nothing open."""


def run_strictly(work):
    """Runs `work` on a new event loop, and fails if a callback raises an error.

    Normally, asyncio would only log such an error.
    """

    async def watched():
        loop = asyncio.get_running_loop()
        task = asyncio.current_task()

        def record_and_stop(_, context):
            escaped.append(context)
            task.cancel()

        loop.set_exception_handler(record_and_stop)
        with contextlib.suppress(asyncio.CancelledError):
            return await work(loop)

    escaped = []
    result = asyncio.run(watched())
    assert escaped == []
    return result
