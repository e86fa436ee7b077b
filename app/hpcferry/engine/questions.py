"""Questions that wait for a front end's answer."""

import asyncio
import itertools
from typing import Any

from hpcferry.model.events import Asked, Emit, Withdrawn
from hpcferry.model.questions import Answer, Question


class Questions:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._numbers = itertools.count(1)
        self._open: dict[int, asyncio.Future[Any]] = {}

    async def ask(self, question: Question[Answer]) -> Answer | None:
        number = next(self._numbers)
        reply: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()
        self._open[number] = reply
        self._emit(Asked(number, question))
        try:
            return await reply
        finally:
            if self._open.pop(number, None):
                self._emit(Withdrawn(number))

    def answer(self, number: int, answer: object) -> None:
        if (reply := self._open.pop(number, None)) and not reply.done():
            reply.set_result(answer)
