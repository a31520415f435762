"""The idle time that a frontend tells."""

import asyncio
import json

import aiohttp
import pytest

from llm_operator.api.frontend import IDLE_METRIC, PRIORITY_HEADER, READY_PATH
from llm_operator.frontend.engines.protocol import EngineStats
from llm_operator.frontend.health.idle import IdleTracker
from tests.frontend.harness import TextCodec, chat, until
from tests.support import replica


def up(requests=0, active=0, iterations=0):
    return EngineStats("up", active=active, iterations=iterations, requests=requests)


@pytest.mark.parametrize(
    ("events", "work"),
    [
        ([up(), up()], False),
        ([up(), up(1)], True),
        ([up(), up(active=1)], True),
        ([up(), up(iterations=1)], True),
        ([up(), EngineStats("unresponsive")], True),
        # Triton starts again.
        ([up(9), EngineStats("down"), up()], False),
        # A probe, whose traces trail its end.
        ([up(), "began", up(active=1), "ended", up(1, 1, 1), up(1, 0, 1), up(1, 0, 1)], False),
        ([up(), "began", "ended", up(2)], True),
        ([up(), "began", up(1), "ended", up(2)], True),
        ([up(), "began", up(active=2)], True),
        # A probe that never reached the model explains nothing later.
        ([up(), "began", "ended", up(), up(), up(1)], True),
    ],
)
def test_work_is_what_the_probes_do_not_explain(events, work):
    activity = IdleTracker(0)
    for now, event in enumerate(events, 1):
        if event == "began":
            activity.probe_began()
        elif event == "ended":
            activity.probe_ended(now)
        else:
            activity.observe(event, now, now)
    assert activity.idle_seconds(now) == (0 if work else now)


class GaugelessCodec(TextCodec):
    """Only Triton's own counters tell of its work."""

    active_gauge = iteration_gauge = None


def idle(frontend):
    return replica.metric(frontend.ports.admin, IDLE_METRIC)


async def started(start, **settings):
    frontend = await start(**settings)
    await until(lambda: replica.get(frontend.ports.admin, READY_PATH)[0] == 200)
    return frontend


@pytest.mark.triton
@pytest.mark.parametrize("codec", [TextCodec, GaugelessCodec])
async def test_probes_and_listings_are_no_work_and_one_short_native_request_is(start, triton, codec):
    def counted():
        return replica.metric(triton.triton_metrics, "nv_inference_request_success")

    frontend = await started(start, codec=codec, stall_seconds=2)
    before, probes = await asyncio.to_thread(idle, frontend), counted()
    await until(lambda: counted() >= probes + 3)
    await frontend.client.models.list()
    assert await asyncio.to_thread(idle, frontend) > before + 0.8
    body = {"text_input": "a", "stream": True, "sampling_parameters": json.dumps({"max_tokens": 1})}
    url = f"http://127.0.0.1:{triton.triton_http}/v2/models/vllm_model/generate_stream"
    async with aiohttp.request("POST", url, json=body) as response:
        assert "text_output" in await response.text()
    await until(lambda: idle(frontend) < 0.8)


@pytest.mark.triton
@pytest.mark.parametrize("headers", [{}, {PRIORITY_HEADER: "batch"}])
async def test_there_is_no_idle_time_while_a_request_is_open(start, headers):
    frontend = await started(start)
    async with await chat(frontend, "endless", stream=True, extra_headers=headers):
        assert await asyncio.to_thread(idle, frontend) == 0
    await until(lambda: idle(frontend) > 0)
