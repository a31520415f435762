"""What the watch makes of answers that real Triton gives only by chance."""

import asyncio
import contextlib

from llm_operator.frontend.engines.triton import Reading
from llm_operator.frontend.health import monitor
from llm_operator.frontend.health.monitor import Health
from llm_operator.frontend.shared_counters import Tallies


class Scripted:
    def __init__(self):
        self.ready, self.stalled, self.refusals = True, False, []

    async def read(self):
        return Reading("up")

    async def readiness(self):
        return self.ready

    async def probe(self):
        return self.refusals.pop() if self.refusals else None

    def set_stalled(self, stalled):
        self.stalled = stalled


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0)


@contextlib.asynccontextmanager
async def watching(monkeypatch, stall_seconds):
    monkeypatch.setattr(monitor, "POLL_SECONDS", 0.01)
    triton, tallies = Scripted(), Tallies()
    watch = Health(triton, tallies, stall_seconds)
    task = asyncio.create_task(watch.watch())
    try:
        await until(lambda: watch.proven)
        yield triton, tallies, watch
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_a_model_that_dies_inside_a_live_triton_is_restarted_unless_it_returns(monkeypatch):
    async with watching(monkeypatch, 0.1) as (triton, _, watch):
        triton.ready = False
        await until(lambda: watch.stalled)
        assert watch.failing
        triton.ready = True
        await until(lambda: not (watch.stalled or watch.failing))


async def test_a_probe_that_falls_with_a_bad_request_s_batch_is_no_failure(monkeypatch):
    async with watching(monkeypatch, 600) as (triton, tallies, watch):
        before, triton.refusals = tallies.orders.worked_at, ["the batch failed"]
        tallies.own.failures += 1
        await until(lambda: watch.failing or tallies.orders.worked_at > before)
        assert (watch.failing, triton.refusals) == (False, [])
