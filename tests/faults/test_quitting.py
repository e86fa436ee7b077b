"""A failure just before the engine shuts down."""

import asyncio
import gc

import pytest

from hpcferry.engine.loop import Loop
from hpcferry.model.errors import MustPause


@pytest.mark.parametrize("kind", [MustPause, KeyError])
def test_an_unhandled_failure_prints_a_traceback_only_if_it_is_unexpected(caplog, kind):
    async def fail():
        unheard.append(asyncio.get_running_loop().create_future())
        unheard[0].set_exception(kind("in the last turn"))

    unheard = []
    loop = Loop(print)
    loop.command(fail).result()
    loop.close()
    unheard.clear()
    gc.collect()
    assert ("in the last turn" in caplog.text) == (kind is KeyError)
