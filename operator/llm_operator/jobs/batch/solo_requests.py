"""Lets one request run with no other of its worker's, and no other lone request of its batch."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator

from llm_operator.jobs.batch.outputs import Output, Owner

# A killed worker's turn ends after this long. It also covers the difference between nodes' clocks.
LEASE_SECONDS = 60
RETRY_SECONDS = 2.0
_TURN = "turn-"


class Turns:
    """Workers share nothing but the output folder, so each notes there until when it holds the turn."""

    def __init__(self, output: Output, owner: Owner, index: int) -> None:
        self._output, self._owner, self._own = output, owner, f"{_TURN}{index}"
        self._door, self._quiet, self._open = asyncio.Lock(), asyncio.Event(), 0
        self._quiet.set()

    @contextlib.asynccontextmanager
    async def with_others(self) -> AsyncIterator[None]:
        async with self._door:
            self._open += 1
            self._quiet.clear()
        try:
            yield
        finally:
            self._open -= 1
            if not self._open:
                self._quiet.set()

    @contextlib.asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        async with self._door:
            await self._quiet.wait()
            while not await asyncio.to_thread(self._take):  # noqa: ASYNC110
                await asyncio.sleep(RETRY_SECONDS * random.uniform(0.5, 1))
            ended = asyncio.Event()
            holding = asyncio.create_task(self._hold_until(ended))
            try:
                yield
            finally:
                ended.set()
                await holding

    async def _hold_until(self, ended: asyncio.Event) -> None:
        while not ended.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), LEASE_SECONDS / 4)
            await asyncio.to_thread(self._note, 0 if ended.is_set() else LEASE_SECONDS)

    def _take(self) -> bool:
        """Of two that note at once, at least one sees the other."""
        if self._is_taken():
            return False
        self._note(LEASE_SECONDS)
        if taken := self._is_taken():
            self._note(0)
        return not taken

    def _note(self, seconds: int) -> None:
        self._output.put_note(self._owner, self._own, b"%d" % (seconds and time.time() + seconds))

    def _is_taken(self) -> bool:
        others = (note for note in self._output.notes(self._owner) - {self._own} if note.startswith(_TURN))
        times = (self._output.read_note(self._owner, note) for note in others)
        return any(until.isdigit() and int(until) > time.time() for until in times)
