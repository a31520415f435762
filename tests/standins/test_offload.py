"""KV cache offload, with the real frontend and Triton around the stand-in's KV cache."""

import pytest

from llm_operator.runtimes.codec import Generation, Sampling
from tests.standins.test_image import TWO
from tests.standins.test_run_time import LONG, Replica, benched
from tests.support import replica

pytestmark = pytest.mark.triton

EDITS = {
    "gpu.tensorParallel": 2,
    "engine.maxSeqLen": 8192,
    "serving.kvCacheFraction": 0.05,
    "serving.kvCacheOffload": "64Gi",
}


# Gemma's layers have two window sizes, each with a pool of its own.
@pytest.mark.parametrize("model", ["llama-3.1-8b", "gemma-2-9b"])
def test_the_usage_gauge_leaves_out_the_host_memory(tmp_path, cpu_runtime, smollm, model):
    with benched(tmp_path, cpu_runtime, smollm) as bench:
        served = Replica(bench, EDITS, model)
        served.start_triton(TWO)
        assert served.server.log.count("pinned 32768 MiB of host memory") == 2

        def blocks(kind):
            return replica.metric(served.ports.triton_metrics, f'kv_cache_block_type="{kind}"')

        with served.frontend():
            replica.wait_until(lambda: blocks("fraction") > 0.5)
            assert served.metric("llm_kv_cache_usage_ratio") < 0.001
            on_gpu = blocks("free")
            with served.native(Generation(LONG * 8, 2000, [], Sampling(temperature=0))):
                replica.wait_until(lambda: blocks("free") < on_gpu)
                expected = 1 - blocks("free") / on_gpu
                replica.wait_until(lambda: served.metric("llm_kv_cache_usage_ratio") >= expected * 0.9)
                assert served.metric("llm_kv_cache_usage_ratio") < expected * 2
