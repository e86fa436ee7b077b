"""The workers that the walk and the hop run on."""

import asyncio

import pytest

from hpcferry.system.tasks import for_each


async def numbers(count):
    for number in range(count):
        yield number


def test_every_item_is_worked_on_once_and_the_limit_is_reached_but_not_passed():
    busy, most_busy, done = set(), [], []

    async def step(number):
        busy.add(number)
        most_busy.append(len(busy))
        for _ in range(20):
            await asyncio.sleep(0)
        busy.remove(number)
        done.append(number)

    asyncio.run(for_each(numbers(100), step, at_once=11))
    assert sorted(done) == list(range(100))
    assert max(most_busy) == 11


def test_a_failure_is_raised_only_after_the_other_steps_have_stopped():
    busy = set()

    async def step(number):
        if number == 5:
            raise KeyError(number)
        busy.add(number)
        try:
            await asyncio.Event().wait()
        finally:
            busy.remove(number)

    async def run():
        with pytest.raises(KeyError):
            await for_each(numbers(100), step, at_once=8)
        assert not busy
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(run())
