"""A frontend of several processes acts as one."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest

from llm_operator.api.frontend import IDLE_METRIC, IN_FLIGHT_METRIC, LIVE_PATH, READY_PATH
from llm_operator.frontend.server import LINGER_SECONDS
from tests.frontend.harness import FLOOD, get, until
from tests.gateway.conftest import Scene
from tests.gateway.objects import pod
from tests.support import replica
from tests.support.disconnects import REQUESTS, disconnect_at_random
from tests.support.tokenizer_files import write_entry

WORKERS = 3
PROGRAM = """
import json, sys
from llm_operator.api.frontend import FrontendConfig
from llm_operator.frontend.main import run
from tests.frontend.harness import TextCodec
sys.exit(run(FrontendConfig.from_json(json.loads(sys.argv[1])), TextCodec()))
"""


def listeners(port):
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return sum(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


@pytest.fixture
async def start_workers(triton, tmp_path):
    async with contextlib.AsyncExitStack() as stack:

        async def start(**settings):
            ports = replica.beside(triton)
            config = replica.frontend_config(
                write_entry(tmp_path, words=[FLOOD]), ports, workers=WORKERS, **settings
            )
            command = [sys.executable, "-c", PROGRAM, json.dumps(config.to_json())]
            process = subprocess.Popen(command, process_group=0)  # noqa: ASYNC220
            stack.callback(process.wait)
            stack.callback(process.kill)
            await asyncio.to_thread(
                replica.wait_until, lambda: replica.get(ports.admin, READY_PATH)[0] == 200, process
            )
            await until(lambda: listeners(ports.openai) == WORKERS)
            # A connection for each request, so that they spread over the workers.
            http = aiohttp.ClientSession(
                f"http://127.0.0.1:{ports.openai}", connector=aiohttp.TCPConnector(force_close=True)
            )
            await stack.enter_async_context(http)

            def ask(prompt, **options):
                return http.post("/v1/completions", json={"model": "chat", "prompt": prompt} | options)

            async def metric(*fragments):
                return await asyncio.to_thread(replica.metric, ports.admin, *fragments)

            others = replica.children(process.pid)
            return SimpleNamespace(ports=ports, process=process, others=others, ask=ask, metric=metric)

        yield start


@pytest.mark.triton
async def test_workers_share_the_queue_s_limit_the_metrics_and_the_drain(start_workers):
    frontend = await start_workers(max_batch_size=8, max_queue=4)
    prompt_tokens = 0
    for _ in range(30):
        async with frontend.ask("abcdef") as response:
            prompt_tokens += (await response.json())["usage"]["prompt_tokens"]
    await until(lambda: replica.metric(frontend.ports.admin, 'llm_requests_total{code="200"}') == 30)
    totals = ("llm_input_tokens_total", "llm_output_tokens_total", 'first_token_seconds_bucket{le="+Inf"}')
    assert [await frontend.metric(name) for name in totals] == [prompt_tokens, 180, 30]

    streams = [await frontend.ask("endless", stream=True) for _ in range(14)]
    assert [response.status for response in streams] == [200] * 12 + [429] * 2
    gauges = (IN_FLIGHT_METRIC, "llm_requests_waiting", "llm_max_batch_size", IDLE_METRIC)
    assert [await frontend.metric(name) for name in gauges] == [12, 4, 8, 0]
    for response in streams:
        response.close()
    await until(lambda: replica.metric(frontend.ports.admin, IN_FLIGHT_METRIC) == 0)

    streams = [await frontend.ask("slow" + "." * 150, stream=True) for _ in range(12)]
    # As Ctrl-C does.
    os.killpg(frontend.process.pid, signal.SIGINT)
    await until(lambda: listeners(frontend.ports.openai) == 0)
    assert [(await response.text()).endswith("[DONE]\n\n") for response in streams] == [True] * 12
    assert await asyncio.to_thread(frontend.process.wait, 30) == 0
    assert not any(Path(f"/proc/{pid}").exists() for pid in frontend.others)  # noqa: ASYNC240


@pytest.mark.triton
async def test_clients_that_leave_the_gateway_pay_what_any_worker_computed(start_workers):
    frontend = await start_workers(max_batch_size=16, max_queue=32)
    async with contextlib.AsyncExitStack() as stack:
        scene = Scene(stack)
        scene.pod_ports = frontend.ports
        scene.deployment(offer={"concurrency": 16})
        scene.put(pod("127.0.0.1"))
        gateway = await scene.gateway()
        await disconnect_at_random(f"{gateway.url}/v1", scene.key(), clients=16, longest_seconds=1)
        await until(lambda: replica.metric(frontend.ports.admin, IN_FLIGHT_METRIC) == 0)
        (pool,) = gateway.directory.pools()
        await scene.until(lambda: not pool.queue.running)
    charged = [sum(line[name] for line in gateway.audit) for name in ("promptTokens", "completionTokens")]
    counted = [await frontend.metric(f"llm_{kind}_tokens_total") for kind in ("input", "output")]
    left = sum(line["status"] == 499 for line in gateway.audit)
    print(f"{left} of {REQUESTS} left. Prompt and completion tokens: {charged} charged, {counted} counted")
    assert all([left, *counted])
    assert charged == pytest.approx(counted, rel=0.05)


@pytest.mark.triton
async def test_a_drain_waits_for_whole_answers_that_are_read_slowly(start_workers):
    frontend = await start_workers()
    responses = [await frontend.ask("flood") for _ in range(6)]
    frontend.process.terminate()
    await asyncio.sleep(2 * LINGER_SECONDS)
    assert [len((await each.json())["choices"][0]["text"]) for each in responses] == [12 << 20] * 6


@pytest.mark.triton
async def test_a_stall_ends_the_streams_of_every_worker(start_workers, triton_folder):
    frontend = await start_workers(max_batch_size=16, stall_seconds=2)
    streams = [await frontend.ask("endless", stream=True) for _ in range(16)]
    (triton_folder / "mode").write_text("hung")
    try:
        assert ["engine_stalled" in await response.text() for response in streams] == [True] * 16
    finally:
        (triton_folder / "mode").unlink()


@pytest.mark.triton
async def test_a_frozen_worker_fails_the_liveness_probe_and_a_dead_one_ends_them_all(start_workers):
    frontend = await start_workers()
    assert (await get(frontend.ports.admin, LIVE_PATH))[0] == 200
    os.kill(frontend.others[0], signal.SIGSTOP)
    try:
        await until(lambda: replica.get(frontend.ports.admin, LIVE_PATH)[0] == 503)
    finally:
        os.kill(frontend.others[0], signal.SIGKILL)
    assert await asyncio.to_thread(frontend.process.wait, 30) == 1
    await until(lambda: listeners(frontend.ports.openai) == 0)


def test_workers_do_not_join_another_frontend_s_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        ports = replica.free_ports(openai=taken.getsockname()[1])
        config = replica.frontend_config(write_entry(tmp_path / "entry"), ports, workers=WORKERS)
        assert replica.start_frontend(config, tmp_path / "report").wait(60) == 1
    assert json.loads((tmp_path / "report").read_text())["reason"] == "PortUnavailable"
