"""`backend: vllm` behind the gateway on a real GPU, against bare `vllm serve` and against its own plan.

python -m benchmarks.vllm_on_gpu    # from the repository's root; exits with 1 if a target is missed

It needs an idle H100, `vllm` on the PATH, PyTorch in this Python, and 35 GB in the temporary folder.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import uvloop

from benchmarks.gpu import random_model, servers
from benchmarks.gpu.load import MODEL, PROMPT_TOKENS, Load, measure
from llm_operator.api import LLMDeployment
from llm_operator.api.serving import Serving
from llm_operator.api.settings import Platform
from llm_operator.local.standalone import this_machine
from llm_operator.models.config import read_facts
from llm_operator.planning.planner import make_plan, recipe_of
from llm_operator.planning.request import Request
from llm_operator.runtimes.kv_cache import bytes_per_token
from tests.support.deployments import manifest
from tests.support.models import config

CONFIG = config("llama-3.1-8b")
LONE = Load(1, 100, answer_tokens=4)
LOADS = (Load(1, 6), Load(64, 4), Load(256, 4))
SPEC = {
    "model.uri": "pvc://models/llama",
    "backend": "vllm",
    "engine": {"maxSeqLen": 8192, "maxBatchSize": LOADS[-1].concurrency},
}
MANIFEST = manifest(SPEC, MODEL)


class Check(NamedTuple):
    name: str
    own: float
    baseline: float
    result: str
    target: str
    met: bool


def at_least(name, own, baseline, share):
    return Check(
        name, own, baseline, f"{own / baseline:.1%}", f"at least {share:.0%}", own >= share * baseline
    )


def planned(name, plan, measured):
    error = plan / measured - 1
    return Check(f"Planned {name}", plan, measured, f"{error:+.1%}", "within 15%", abs(error) <= 0.15)


def plan_at(load):
    objective = {"inputTokens": PROMPT_TOKENS, "outputTokens": load.answer_tokens}
    edits = SPEC | {"objective": objective | {"concurrency": load.concurrency}}
    deployment = LLMDeployment.from_json(manifest(edits))
    return make_plan(Request(deployment.spec, read_facts(CONFIG), this_machine(), Platform()))


def run_loads(name, port):
    means = {}
    for load in (LONE, *LOADS):
        means[load] = uvloop.run(measure(port, servers.TOKEN, load))
        print(f"{name}: {load} {means[load]}", file=sys.stderr)
    return means


def checks(first, second, own, bare):
    for load in LOADS:
        name = f"Tokens/s at {load.concurrency}, against bare vLLM"
        yield at_least(name, own[load].tokens_per_second, bare[load].tokens_per_second, 0.95)
    ttft, bare_ttft = own[LONE].ttft_ms, bare[LONE].ttft_ms
    added = ttft - bare_ttft
    yield Check(
        "Lone TTFT in ms, against bare vLLM", ttft, bare_ttft, f"{added:+.1f}", "at most +5", added <= 5
    )
    share = second.start_seconds / first.start_seconds
    seconds = (second.start_seconds, first.start_seconds)
    yield Check(
        "Second start in s, against the first", *seconds, f"{share:.0%}", "at most 65%", share <= 0.65
    )
    plan = plan_at(LOADS[0])
    tokens = plan.memory.kv_cache_mib * 2**20 / bytes_per_token(recipe_of(read_facts(CONFIG), plan))
    yield planned("KV cache tokens, first start", tokens, first.kv_cache_tokens)
    yield planned("KV cache tokens, second start", tokens, second.kv_cache_tokens)
    yield planned("lone TTFT in ms", plan.estimate.ttft_ms, ttft)
    for load in LOADS:
        estimate, means = plan_at(load).estimate, own[load]
        yield planned(f"TPOT in ms at {load.concurrency}", estimate.tpot_ms, means.tpot_ms)
        yield planned(f"tokens/s at {load.concurrency}", estimate.tokens_per_second, means.tokens_per_second)


def main():
    plan = plan_at(LOADS[0])
    with tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        model = random_model.write(folder / "model", CONFIG)
        with servers.serve(folder, MANIFEST, model) as first:
            print(f"First start: {first}", file=sys.stderr)
        with (
            servers.serve(folder, MANIFEST, model) as second,
            servers.gateway(second.port, plan.concurrency) as port,
        ):
            print(f"Second start: {second}", file=sys.stderr)
            own = run_loads("Gateway", port)
        with servers.bare_vllm(folder, model, plan.engine, Serving().kv_cache_fraction) as vllm:
            print(f"Bare vLLM: {vllm}", file=sys.stderr)
            bare = run_loads("Bare vLLM", vllm.port)
    results = list(checks(first, second, own, bare))
    print("| | Ours | Baseline | Result | Target |\n|---|---|---|---|---|")
    for each in results:
        figures = " | ".join(f"{value:,.{0 if value >= 100 else 1}f}" for value in (each.own, each.baseline))
        print(f"| {each.name} | {figures} | {each.result} | {each.target}{'' if each.met else ': missed'} |")
    return int(not all(each.met for each in results))


if __name__ == "__main__":
    sys.exit(main())
