"""Latency and throughput from a GPU's bandwidth and arithmetic. docs/sizing.md gives the errors."""

import math

from llm_operator.api.deployment import Objective
from llm_operator.api.plan import Estimate, Plan
from llm_operator.hardware.catalogue import Speed
from llm_operator.models.config import DTYPE_BYTES
from llm_operator.planning import memory, weights
from llm_operator.runtimes.protocol import Recipe
from llm_operator.runtimes.tensorrt import families

# Fitted to single steps on an H100: the share of each data-sheet figure that is reached, and a layer's
# small kernels.
BANDWIDTH_SHARE = 0.88
ARITHMETIC_SHARE = 0.56
LAYER_SECONDS = 38e-6
# Assumed, not measured. PCIe's rate is what NVIDIA's published L40S throughput implies.
NVLINK_SHARE = 0.7
NVLINK_SECONDS = 10e-6
PCIE_BYTES_PER_SECOND = 16e9
PCIE_SECONDS = 30e-6
# Against 16 bits. The weight-only formats compute in 16 bits.
_ARITHMETIC_GAIN = {"fp8": 2, "int8_sq": 2, "w4a8_awq": 2, "nvfp4": 4}
_FIRST_WITH_FP8 = 89


def _reading(size: float, speed: Speed) -> float:
    return size / (speed.bandwidth_gbs * 1e9 * BANDWIDTH_SHARE)


def _computing(operations: float, recipe: Recipe, speed: Speed) -> float:
    slowdown = DTYPE_BYTES[recipe.options.dtype] / 2
    return slowdown * operations / (speed.tflops * 1e12 * ARITHMETIC_SHARE)


def _arithmetic_gain(recipe: Recipe, speed: Speed) -> float:
    quantization, facts = recipe.options.quantization, recipe.facts
    if facts.published_quantization in ("fp8", "fbgemm_fp8") and speed.compute_capability >= _FIRST_WITH_FP8:
        return _ARITHMETIC_GAIN["fp8"]
    gain = _ARITHMETIC_GAIN.get(quantization.format or "", 1) if quantization else 1
    excluded = weights.unquantized_layers(recipe) / facts.layers
    return 1 / (excluded + (1 - excluded) / gain)


def _layer_seconds(recipe: Recipe, speed: Speed, tokens: int) -> float:
    """The weights are read once for all tokens, and of the experts only those that some token chose."""
    facts = recipe.facts
    experts = weights.expert_parameters(facts) / recipe.tensor_parallel
    unchosen = 1 - facts.active_experts / facts.experts if facts.active_experts else 0
    read = weights.rank_parameters(recipe) - experts * unchosen**tokens
    used = weights.rank_parameters(recipe) - experts * unchosen
    return facts.layers * LAYER_SECONDS + max(
        _reading(read * weights.bytes_per_weight(recipe, facts.layers), speed),
        _computing(2 * used * tokens, recipe, speed) / _arithmetic_gain(recipe, speed),
    )


def _head_seconds(recipe: Recipe, speed: Speed, rows: int) -> float:
    head = weights.embedding_parameters(recipe.facts) / recipe.tensor_parallel
    size = head * DTYPE_BYTES[recipe.options.dtype]
    return max(_reading(size, speed), _computing(2 * head * rows, recipe, speed))


def _transfer_seconds(recipe: Recipe, speed: Speed, tokens: int, linked: bool) -> float:
    """Two all-reduces in each layer, and one hand-over between stages."""
    if linked and speed.nvlink_gbs:
        delay, rate = NVLINK_SECONDS, speed.nvlink_gbs / 2 * 1e9 * NVLINK_SHARE
    else:
        delay, rate = PCIE_SECONDS, PCIE_BYTES_PER_SECOND
    sending = tokens * recipe.facts.hidden_size * DTYPE_BYTES[recipe.options.dtype] / rate
    ranks = recipe.tensor_parallel
    all_reduce = delay + 2 * (ranks - 1) / ranks * sending if ranks > 1 else 0
    return 2 * recipe.facts.layers * all_reduce + (recipe.pipeline_parallel - 1) * (delay + sending)


def _windows(recipe: Recipe, context: int) -> list[int]:
    """How many of the context's tokens each layer of the repeating pattern sees."""
    windows = families.attention_windows(recipe.facts, recipe.options.max_seq_len)
    return [min(window, context) for window in windows] or [context]


def _cache_seconds(recipe: Recipe, speed: Speed, context: int) -> float:
    windows = _windows(recipe, context)
    tokens = recipe.facts.layers * sum(windows) / len(windows)
    return _reading(tokens * memory.kv_bytes_per_layer(recipe), speed)


def _prompt_attention_seconds(recipe: Recipe, speed: Speed, prompt: int) -> float:
    facts, windows = recipe.facts, _windows(recipe, prompt)
    pairs = sum(window * (prompt - window / 2) for window in windows) / len(windows)
    width = facts.attention_heads * facts.head_size / recipe.tensor_parallel
    return _computing(4 * pairs * width * facts.layers, recipe, speed)


def step_seconds(
    recipe: Recipe, speed: Speed, *, linked: bool, batch: int = 0, context: int = 0, prompt: int = 0
) -> float:
    """One pass through all stages: a token for each of `batch` requests of length `context`, and a prompt."""
    rows = batch * recipe.options.max_beam_width
    passes = max(math.ceil(prompt / recipe.options.max_num_tokens), 1)
    tokens = math.ceil((rows + prompt) / passes)
    each = _layer_seconds(recipe, speed, tokens) + _transfer_seconds(recipe, speed, tokens, linked)
    attention = rows * _cache_seconds(recipe, speed, context) + _prompt_attention_seconds(
        recipe, speed, prompt
    )
    return passes * each + attention + _head_seconds(recipe, speed, rows + bool(prompt))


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


def estimate(recipe: Recipe, speed: Speed, *, linked: bool, load: Objective) -> Estimate:
    """The caller checks that the load fits the engine and its KV cache."""
    stages, prompt, answer = recipe.pipeline_parallel, load.input_tokens, load.output_tokens
    # Each stage works on its own part of the requests.
    batch, context = math.ceil(load.concurrency / stages), prompt + answer // 2
    ttft = step_seconds(recipe, speed, linked=linked, prompt=prompt)
    decode = step_seconds(recipe, speed, linked=linked, batch=batch, context=context)
    mixed = step_seconds(recipe, speed, linked=linked, batch=batch, context=context, prompt=prompt)
    # While one answer is written, every other request is replaced once, and its prompt delays a step.
    tpot = decode + (load.concurrency - 1) / stages * (mixed - decode) / answer
    # Prompts that arrive together are read in turn, so the mean one waits for half of the others.
    loaded_ttft = ttft + (load.concurrency - 1) / stages * (mixed - decode) / 2
    return Estimate(
        ttft_ms=_rounded(1000 * ttft),
        loaded_ttft_ms=_rounded(1000 * loaded_ttft),
        tpot_ms=_rounded(1000 * tpot),
        tokens_per_second=_rounded(load.concurrency * answer / (ttft + (answer - 1) * tpot)),
    )
