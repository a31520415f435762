"""What the frontend reads from the real `cpu` backend."""

import asyncio

import pytest

from llm_operator.frontend.engines.triton import TritonClient
from llm_operator.frontend.shared_counters import SharedCounters
from llm_operator.runtimes.cpu.codec import CpuCodec
from tests.frontend.harness import until
from tests.support import cpu_engines, replica

pytestmark = pytest.mark.triton


async def test_a_probe_is_answered_and_moves_the_iteration_counter(cpu_runtime, smollm, tmp_path):
    assert cpu_engines.build(cpu_runtime, smollm, cpu_engines.INT8, tmp_path)["ok"]
    ports = replica.free_ports()
    with replica.stopped_afterwards(cpu_engines.start_server(cpu_runtime, cpu_engines.INT8, tmp_path, ports)):
        await until(lambda: replica.get(ports.triton_metrics, "/metrics")[0] == 200)
        triton = TritonClient(ports, CpuCodec(), SharedCounters())
        try:
            assert (await triton.stats()).iterations == 0
            assert await triton.probe() is None
            async with asyncio.timeout(30):
                while (await triton.stats()).iterations != 1:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        finally:
            await triton.close()
