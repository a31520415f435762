import asyncio
import multiprocessing
import random
from ctypes import c_int64

import pytest

from llm_operator.frontend.engines import beam_width
from llm_operator.frontend.engines.beam_width import BeamWidthScheduler
from llm_operator.frontend.shared_counters import shared


class Engine:
    def __init__(self):
        self._widths, self._tasks, self.running = BeamWidthScheduler(4), {}, set()

    async def arrive(self, *names):
        """A name starts with its width."""
        for name in names:
            self._tasks[name] = asyncio.create_task(self._run(name))
        return await self._settled()

    async def leave(self, *names):
        for name in names:
            self._tasks.pop(name).cancel()
        return await self._settled()

    async def _run(self, name):
        async with self._widths.slot(int(name[0])):
            self.running.add(name)
            try:
                await asyncio.Event().wait()
            finally:
                self.running.remove(name)

    async def _settled(self):
        for _ in range(10):
            await asyncio.sleep(0)
        return self.running


@pytest.fixture
async def engine(monkeypatch):
    monkeypatch.setattr(beam_width, "POLL_SECONDS", 0)
    made = Engine()
    yield made
    await made.leave(*made._tasks)


async def test_a_waiting_width_closes_the_round_and_the_next_takes_all_of_its_own(engine):
    assert await engine.arrive("4a", "4b", "1a", "4c", "2a", "1b", "4d") == {"4a", "4b"}
    assert await engine.leave("4a") == {"4b"}
    assert await engine.leave("4b") == {"1a", "1b"}
    assert await engine.arrive("1c") == {"1a", "1b"}
    assert await engine.leave("1a", "1b") == {"4c", "4d"}
    assert await engine.leave("4c", "4d") == {"2a"}
    assert await engine.leave("2a") == {"1c"}


async def test_a_request_that_gives_up_waiting_holds_no_other_back(engine):
    assert await engine.arrive("4a", "1a", "4b") == {"4a"}
    assert await engine.leave("1a") == {"4a", "4b"}
    assert await engine.arrive("1b", "1c") == {"4a", "4b"}
    assert await engine.leave("1b", "4a", "4b") == {"1c"}


def test_widths_never_meet_across_processes():
    workers, gate = 3, BeamWidthScheduler(3)
    # Each worker writes a row of its own: how many of each width it has in the engine.
    inside = shared(c_int64 * 4 * workers)

    async def client(worker, choose):
        for _ in range(20):
            width = choose.randint(1, 3)
            async with gate.slot(width):
                inside[worker][width] += 1
                await asyncio.sleep(0.001)
                assert {each for row in inside for each in range(4) if row[each]} == {width}
                inside[worker][width] -= 1

    async def work(worker):
        await asyncio.gather(*(client(worker, random.Random(10 * worker + each)) for each in range(4)))

    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=lambda n=n: asyncio.run(work(n)), daemon=True) for n in range(workers)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    assert [process.exitcode for process in processes] == [0] * workers
