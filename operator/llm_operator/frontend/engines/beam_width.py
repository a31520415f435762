"""Lets one beam width at a time into an engine that fails all its requests when two meet.

Widths take turns in the order in which they began to wait, and a turn takes all that wait with its width.
A request joins the running turn only while no other width waits, so none starves.
"""

import asyncio
import contextlib
import ctypes
import multiprocessing
from collections.abc import AsyncIterator
from ctypes import c_int64

from llm_operator.frontend.shared_counters import shared

POLL_SECONDS = 0.005


class _Engine(ctypes.Structure):
    _fields_ = (("width", c_int64), ("running", c_int64), ("arrivals", c_int64))


class _Line(ctypes.Structure):
    """The requests of one width."""

    _fields_ = (("waiting", c_int64), ("first_arrival", c_int64), ("turns", c_int64))


class Widths:
    """Made before the workers fork, which then share its state."""

    def __init__(self, widest: int) -> None:
        self._lock = multiprocessing.get_context("fork").Lock()
        self._engine: _Engine = shared(_Engine)
        self._lines: dict[int, _Line] = dict(enumerate(shared(_Line * widest), 1))
        # Of this worker: one for each turn that is awaited, however many requests await it.
        self._watches: dict[tuple[int, int], asyncio.Task[None]] = {}

    @contextlib.asynccontextmanager
    async def turn(self, width: int) -> AsyncIterator[None]:
        """Must last until the engine has ended the request."""
        turn = self._join(width)
        try:
            if self._lines[width].turns < turn:
                if (width, turn) not in self._watches:
                    self._watches[width, turn] = asyncio.create_task(self._watch(width, turn))
                await asyncio.shield(self._watches[width, turn])
            yield
        finally:
            self._leave(width, turn)

    async def _watch(self, width: int, turn: int) -> None:
        line = self._lines[width]
        try:
            # It also ends once all that waited have left.
            while line.waiting and line.turns < turn:  # noqa: ASYNC110 - no event spans processes
                await asyncio.sleep(POLL_SECONDS)
        finally:
            del self._watches[width, turn]

    def _join(self, width: int) -> int:
        engine, line = self._engine, self._lines[width]
        with self._lock:
            engine.arrivals += 1
            if not line.waiting:
                line.first_arrival = engine.arrivals
            line.waiting += 1
            turn: int = line.turns + 1
            self._admit()
        return turn

    def _leave(self, width: int, turn: int) -> None:
        line = self._lines[width]
        with self._lock:
            if line.turns < turn:
                line.waiting -= 1
            else:
                self._engine.running -= 1
            self._admit()

    def _admit(self) -> None:
        engine = self._engine
        if waiting := [(line.first_arrival, width) for width, line in self._lines.items() if line.waiting]:
            _, width = min(waiting)
            if width == engine.width or not engine.running:
                line = self._lines[width]
                engine.width = width
                engine.running += line.waiting
                line.turns += 1
                line.waiting = 0
