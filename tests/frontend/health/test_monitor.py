"""Readiness and stalls, in front of real Triton."""

import asyncio
import contextlib
import json
import os
import signal
from pathlib import Path

import openai
import pytest

from llm_operator.api.frontend import FIRST_TOKEN_METRIC, IN_FLIGHT_METRIC, READY_PATH, REQUESTS_METRIC
from llm_operator.portable.launch import ENGINE_PATH
from tests.frontend.harness import (
    chat,
    get,
    running,
    running_triton,
    until,
)
from tests.support import replica

pytestmark = pytest.mark.triton

STALL_SECONDS = 1.5
SERVING, NOT_READY, STALLED = (200, 200), (503, 200), (503, 503)


@pytest.fixture
def set_mode(triton_folder):
    def set_mode(mode):
        (triton_folder / "next").write_text(mode)
        (triton_folder / "next").replace(triton_folder / "mode")

    yield set_mode
    set_mode("")


def probes(frontend):
    return tuple(replica.get(frontend.ports.admin, path)[0] for path in (READY_PATH, ENGINE_PATH))


async def reaches(frontend, state):
    await until(lambda: probes(frontend) == state)


async def stays(frontend, state):
    for _ in range(10):
        await asyncio.sleep(STALL_SECONDS / 5)
        assert await asyncio.to_thread(probes, frontend) == state


def freeze(launcher):
    """Returns Triton's stubs, with the name of each one's shared memory."""
    (server,) = replica.children(launcher.pid)
    os.kill(server, signal.SIGSTOP)
    return {pid: Path(f"/proc/{pid}/cmdline").read_text().split("\0")[2] for pid in replica.children(server)}


def remove(stubs):
    """In a pod, they end with their container."""
    for pid, memory in stubs.items():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        Path("/dev/shm", memory).unlink(missing_ok=True)


async def test_a_model_that_loads_but_cannot_generate_is_never_ready(start, set_mode):
    set_mode("broken")
    frontend = await start(stall_seconds=STALL_SECONDS)
    while (state := await asyncio.to_thread(probes, frontend)) != STALLED:
        assert state == NOT_READY
    set_mode("")
    await reaches(frontend, SERVING)


async def test_a_dead_engine_turns_unready_is_not_blamed_on_a_request_and_recovers(start, set_mode):
    frontend = await start(stall_seconds=600.0)
    await reaches(frontend, SERVING)
    set_mode("dead")
    with pytest.raises(openai.InternalServerError):
        await chat(frontend, "a", response_format={"type": "json_object"})
    await reaches(frontend, NOT_READY)
    with pytest.raises(openai.InternalServerError) as failure:
        await chat(frontend, "a")
    assert (failure.value.status_code, failure.value.code) == (503, "engine_failed")
    assert await asyncio.to_thread(probes, frontend) == NOT_READY
    set_mode("")
    await reaches(frontend, SERVING)
    assert (await chat(frontend, "a")).choices[0].message.content == "a"


async def test_an_engine_that_keeps_failing_is_restarted_though_it_sends_tokens(start, set_mode):
    frontend = await start(stall_seconds=STALL_SECONDS)
    await reaches(frontend, SERVING)
    set_mode("broken")
    for _ in range(300):
        with pytest.raises(openai.InternalServerError) as failure:
            await chat(frontend, "a")
        if failure.value.code == "engine_stalled":
            break
        await asyncio.sleep(0.05)
    assert await asyncio.to_thread(probes, frontend) == STALLED


@pytest.mark.parametrize(("mode", "prompt"), [("", "fail"), ("full", "a")])
async def test_neither_bad_requests_nor_a_full_queue_make_a_replica_unready(start, set_mode, mode, prompt):
    frontend = await start(stall_seconds=600.0)
    await reaches(frontend, SERVING)
    set_mode(mode)
    for _ in range(8):
        with pytest.raises(openai.InternalServerError):
            await chat(frontend, prompt)
        await asyncio.sleep(0.2)
        assert await asyncio.to_thread(probes, frontend) == SERVING


async def test_a_stall_ends_the_requests_in_flight_and_refuses_new_ones(start, set_mode, triton):
    frontend = await start(stall_seconds=STALL_SECONDS)
    stream = await chat(frontend, "endless", stream=True)
    set_mode("hung")
    with pytest.raises(openai.InternalServerError, match="stopped answering") as ended:
        await chat(frontend, "a")
    assert (ended.value.status_code, ended.value.code) == (503, "engine_stalled")
    with pytest.raises(openai.APIError, match="stopped answering"):
        [chunk async for chunk in stream]
    assert await asyncio.to_thread(probes, frontend) == STALLED
    with pytest.raises(openai.InternalServerError, match="stopped answering"):
        await chat(frontend, "a")
    await until(lambda: replica.metric(frontend.ports.admin, REQUESTS_METRIC, '"503"') == 3)

    set_mode("")
    await reaches(frontend, SERVING)
    assert (await chat(frontend, "a")).choices[0].message.content == "a"


async def test_a_client_that_gives_up_waiting_counts_with_its_wait(start, set_mode, triton):
    frontend = await start(stall_seconds=600.0)
    await reaches(frontend, SERVING)
    set_mode("hung")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(chat(frontend, "a"), 2.5)
    await until(lambda: replica.metric(frontend.ports.admin, f"{FIRST_TOKEN_METRIC}_sum") >= 1)


async def test_an_engine_that_steps_for_other_clients_is_not_stalled(start, set_mode):
    frontend = await start(stall_seconds=STALL_SECONDS)
    await reaches(frontend, SERVING)
    set_mode("busy")
    await stays(frontend, SERVING)


async def test_the_probe_is_in_no_metric_and_holds_up_no_drain(start, set_mode, triton):
    frontend = await start(stall_seconds=600.0)
    await reaches(frontend, SERVING)
    assert f"{FIRST_TOKEN_METRIC}_count 0.0" in (await get(frontend.ports.admin, "/metrics"))[1]
    set_mode("hung")
    frontend = await start(stall_seconds=600.0)
    await until(lambda: running(triton) == 1)
    metrics = (await get(frontend.ports.admin, "/metrics"))[1]
    assert f"{IN_FLIGHT_METRIC} 0.0" in metrics
    # The one request is that for the list of models, by which `start` waits.
    assert await asyncio.to_thread(replica.metric, frontend.ports.admin, REQUESTS_METRIC) == 1
    frontend.stopping.set()
    await asyncio.wait_for(frontend.task, 30)


async def test_a_frozen_triton_is_killed_and_its_successor_must_generate_anew(start, cpu_runtime, tmp_path):
    ports = replica.free_ports()
    frontend = await start(ports, stall_seconds=STALL_SECONDS)
    await stays(frontend, NOT_READY)
    with running_triton(cpu_runtime, tmp_path, ports) as launcher:
        await reaches(frontend, SERVING)
        leftovers = freeze(launcher)
        await until(lambda: replica.get(ports.admin, ENGINE_PATH)[0] == 503)
        launcher.terminate()
        assert await asyncio.to_thread(launcher.wait, 30) == 1
    remove(leftovers)
    assert json.loads((tmp_path / "report").read_text())["reason"] == "EngineHung"
    await reaches(frontend, NOT_READY)

    (tmp_path / "mode").write_text("busy")
    with running_triton(cpu_runtime, tmp_path, ports):
        try:
            await until(
                lambda: replica.get(ports.admin, READY_PATH)[1] == "no generation has succeeded yet\n"
            )
            await stays(frontend, NOT_READY)
            (tmp_path / "mode").write_text("")
            await reaches(frontend, SERVING)
        finally:
            frontend.stopping.set()
            await frontend.task
