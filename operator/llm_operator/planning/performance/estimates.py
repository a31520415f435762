"""Latency and throughput under a closed loop of clients. docs/explanation/sizing.md gives the errors."""

import math
from functools import partial
from typing import NamedTuple

from llm_operator.api.deployment import Objective
from llm_operator.api.plan import Backend, Estimate, Plan
from llm_operator.hardware.catalogue import Speed
from llm_operator.planning.performance.forward_pass import step_seconds
from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.protocol import Recipe

# Measured with vLLM on an H100, and assumed for pytorch, whose server is Python too.
PYTHON_REQUEST_SECONDS = 9e-3
EAGER_LAYER_SECONDS = 22e-3 / 32


class Overhead(NamedTuple):
    """What the host's CPU takes, however fast the GPU is."""

    request_seconds: float = 0
    layer_seconds: float = 0


COMPILED = Overhead()


def overhead_of(backend: Backend, *, cuda_graphs: bool) -> Overhead:
    """Without CUDA graphs, Python launches every kernel of every step."""
    if not CAPABILITIES[backend].runs_in_python:
        return COMPILED
    return Overhead(PYTHON_REQUEST_SECONDS, 0 if cuda_graphs else EAGER_LAYER_SECONDS)


def within(load: Objective, max_seq_len: int) -> Objective:
    """With the lengths cut down to what the engine takes."""
    scale = min(1, max_seq_len / (load.input_tokens + load.output_tokens))
    prompt, answer = (max(1, int(tokens * scale)) for tokens in (load.input_tokens, load.output_tokens))
    return load.replace(input_tokens=prompt, output_tokens=answer)


def load_of(plan: Plan, objective: Objective | None) -> Objective:
    """The load for which the plan's estimate holds."""
    load = objective or within(Objective(), plan.engine.max_seq_len)
    return load.replace(concurrency=max(1, min(load.concurrency, plan.concurrency)))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def estimate(
    recipe: Recipe, speed: Speed, *, linked: bool, load: Objective, overhead: Overhead = COMPILED
) -> Estimate:
    """The clients start together, and each asks again as soon as it has its answer.

    The caller checks that the load fits the engine and its KV cache.
    """
    prompt, answer = load.input_tokens, load.output_tokens
    launching = recipe.facts.layers * overhead.layer_seconds
    step = partial(
        step_seconds, recipe, speed, linked=linked, context=prompt + answer // 2, host_seconds=launching
    )
    # Each stage of a pipeline works on its own part of the requests.
    clients = math.ceil(load.concurrency / recipe.pipeline_parallel)
    # Their prompts are prefilled in waves of as many as a step takes.
    together = min(clients, max(1, recipe.options.max_num_tokens / prompt))
    waves = clients / together
    # With short answers, the first waves have ended before the last ones begin.
    running = together * min(waves, answer)
    decode = step(batch=running)
    mixed = step(batch=running - together, prompt=prompt, prompts=together)
    # The server launches the next step before it hands out a token.
    delay = overhead.request_seconds + launching
    request = delay + waves * mixed + max(answer - waves, 0) * decode
    # The mean request has half of the other waves before its first token, and half among its later ones.
    tpot = decode + min((waves - 1) / 2 / max(answer - 1, 1), 1) * (mixed - decode)
    return Estimate(
        ttft_ms=_rounded(1000 * (delay + step(prompt=prompt))),
        loaded_ttft_ms=_rounded(1000 * (request - (answer - 1) * tpot)),
        tpot_ms=_rounded(1000 * tpot),
        tokens_per_second=_rounded(load.concurrency * answer / request),
    )
