"""Means that vLLM 0.32.0 gave on one H100 SXM, with random BF16 weights and a closed loop of clients."""

from typing import NamedTuple

from llm_operator.api.plan import Estimate
from llm_operator.planning.planner import make_plan
from tests.support.deployments import request_for
from tests.support.fleets import H100, whole


class Run(NamedTuple):
    model: str
    cuda_graphs: bool
    prompt: int
    answer: int
    concurrency: int
    ttft_ms: float
    tpot_ms: float
    tokens_per_second: float

    def estimate(self) -> Estimate:
        load = {"inputTokens": self.prompt, "outputTokens": self.answer, "concurrency": self.concurrency}
        edits = {"backend": "vllm", "serving.cudaGraphs": self.cuda_graphs, "objective": load}
        return make_plan(request_for(edits, self.model, [whole("a", H100, 1)])).estimate


RUNS = (
    Run("llama-3.1-8b", True, 512, 256, 1, 23.8, 6.45, 153),
    Run("llama-3.1-8b", True, 512, 256, 16, 195, 7.13, 2034),
    Run("llama-3.1-8b", True, 512, 256, 64, 521, 9.8, 5417),
    Run("llama-3.1-8b", True, 512, 256, 256, 1822, 23.9, 8247),
    Run("llama-3.1-8b", True, 4096, 128, 1, 111, 6.61, 135),
    Run("llama-3.1-8b", True, 4096, 128, 16, 722, 16.2, 735),
    Run("llama-3.1-8b", False, 512, 256, 1, 57.7, 22.7, 43.8),
    Run("llama-3.1-8b", False, 512, 256, 64, 459, 23.5, 2541),
    Run("qwen3-30b-a3b", True, 512, 256, 1, 40.6, 4.7, 207),
    Run("qwen3-30b-a3b", True, 512, 256, 64, 341, 25.4, 2399),
)
