"""A request that holds its scheduler slot until the engine has ended it, even after its client has left.

A cancelled gRPC call ends at once, while its request stays in the engine for a time that nothing reports.
So the call stays open, the backend is told to stop the request, and the call's own end is the proof.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Self

# An answer whose last token has come ends within this time, and needs no stop.
FIRST_STOP_SECONDS = 0.05
# A stop may overtake its request, or find Triton's queue full.
NEXT_STOP_SECONDS = 1.0


class TrackedCall:
    """Reads and cancels like the call that `start` returns."""

    def __init__(
        self,
        slot: AbstractAsyncContextManager[None],
        start: Callable[[], Any],
        stop: Callable[[], Awaitable[None]],
    ) -> None:
        self._stop = stop
        self._responses = asyncio.Queue[Any]()
        self.sent = False
        self._stopping: asyncio.Task[None] | None = None
        self.task = asyncio.create_task(self._run(slot, start))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if isinstance(response := await self._responses.get(), BaseException):
            raise response
        return response

    def cancel(self) -> None:
        self._responses.put_nowait(asyncio.CancelledError())
        if not self.sent:
            self.task.cancel()
        elif not (self._stopping or self.task.done()):
            self._stopping = asyncio.create_task(self._keep_stopping())

    async def _run(self, slot: AbstractAsyncContextManager[None], start: Callable[[], Any]) -> None:
        try:
            async with slot:
                self.sent = True
                async for response in start():
                    self._responses.put_nowait(response)
            self._responses.put_nowait(StopAsyncIteration())
        except Exception as error:
            self._responses.put_nowait(error)
        finally:
            if self._stopping:
                self._stopping.cancel()

    async def _keep_stopping(self) -> None:
        await asyncio.sleep(FIRST_STOP_SECONDS)
        while True:
            await self._stop()
            await asyncio.sleep(NEXT_STOP_SECONDS)
