"""The time of one forward pass, from a GPU's memory bandwidth and TFLOPS."""

import math

from llm_operator.api.facts import ModelFacts
from llm_operator.hardware.catalogue import Speed
from llm_operator.models.config import DTYPE_BYTES
from llm_operator.planning.performance import attention
from llm_operator.planning.sizing import weights
from llm_operator.runtimes.protocol import Recipe
from llm_operator.runtimes.tensorrt import lookahead

# Fitted; docs/explanation/sizing.md says to what. The share of each data-sheet figure that is reached.
BANDWIDTH_SHARE = 0.85
ARITHMETIC_SHARE = 0.66
# The A100's large multiplications come nearer to its lower peak. Those of its experts do not.
A100_DENSE_SHARE = 0.74
# A layer's small kernels, and those that a layer of experts adds to route and sort its tokens.
LAYER_SECONDS = 31e-6
ROUTING_SECONDS = 25e-6
# How often an activation is read or written between the multiplications.
ACTIVATION_TRIPS = 10
# Rarely chosen experts wait for memory and popular ones for arithmetic, so the two overlap only in part.
# This is the order of a norm: 1 would add the two times, and infinity take the longer.
EXPERT_OVERLAP = 1.5
# With whole experts the ranks get unequal numbers of tokens, and all wait for the busiest.
BUSIEST_EXPERT_RANK = 1.1
# Assumed, not measured. PCIe's rate is what NVIDIA's published L40S throughput implies.
NVLINK_SHARE = 0.7
NVLINK_SECONDS = 10e-6
PCIE_BYTES_PER_SECOND = 16e9
PCIE_SECONDS = 30e-6
# Against 16 bits. The weight-only formats compute in 16 bits.
_ARITHMETIC_GAIN = {"fp8": 2, "int8_sq": 2, "w4a8_awq": 2, "nvfp4": 4}
# The compute capability from which published weights are multiplied in their own format.
_FIRST_WITH = {"fp8": 89, "nvfp4": 100}
_A100 = 80


def _reading(size: float, speed: Speed) -> float:
    return size / (speed.bandwidth_gbs * 1e9 * BANDWIDTH_SHARE)


def _computing(operations: float, recipe: Recipe, speed: Speed, share: float = ARITHMETIC_SHARE) -> float:
    slowdown = DTYPE_BYTES[recipe.options.dtype] / 2
    return slowdown * operations / (speed.tflops * 1e12 * share)


def _arithmetic_gain(recipe: Recipe, speed: Speed) -> float:
    quantization, facts = recipe.options.quantization, recipe.facts
    published = facts.published_format or ""
    if speed.compute_capability >= _FIRST_WITH.get(published, math.inf):
        return _ARITHMETIC_GAIN[published]
    gain = _ARITHMETIC_GAIN.get(quantization.format or "", 1) if quantization else 1
    excluded = weights.unquantized_layers(recipe) / facts.layers
    return 1 / (excluded + (1 - excluded) / gain)


def _sparse_layers(facts: ModelFacts) -> int:
    return facts.layers - facts.dense_layers if facts.experts else 0


def _dense_seconds(recipe: Recipe, speed: Speed, tokens: float) -> float:
    """Of the weights that every token uses, which are read once for all."""
    count = weights.rank_parameters(recipe) - weights.rank_expert_parameters(recipe)
    share = A100_DENSE_SHARE if speed.compute_capability == _A100 else ARITHMETIC_SHARE
    return max(
        _reading(count * weights.bytes_per_weight(recipe, recipe.facts.layers), speed),
        _computing(2 * count * tokens, recipe, speed, share) / _arithmetic_gain(recipe, speed),
    )


def _expert_seconds(recipe: Recipe, speed: Speed, tokens: float) -> float:
    """Only the experts that some token chose are read."""
    facts = recipe.facts
    count = weights.rank_expert_parameters(recipe)
    chosen = facts.active_experts / facts.experts if facts.active_experts else 1
    read = count * (1 - (1 - chosen) ** tokens)
    reading = _reading(read * weights.bytes_per_weight(recipe, facts.layers), speed)
    computing = _computing(2 * count * chosen * tokens, recipe, speed) / _arithmetic_gain(recipe, speed)
    both = math.pow(reading**EXPERT_OVERLAP + computing**EXPERT_OVERLAP, 1 / EXPERT_OVERLAP)
    return (
        both * (BUSIEST_EXPERT_RANK if recipe.expert_parallel else 1)
        + _sparse_layers(facts) * ROUTING_SECONDS
    )


def _activation_seconds(recipe: Recipe, speed: Speed, tokens: float) -> float:
    """Every rank has each token's hidden state whole, and a copy of it for each of the token's experts."""
    facts, sparse = recipe.facts, _sparse_layers(recipe.facts)
    hidden = facts.hidden_size * (facts.layers + sparse * facts.active_experts)
    inner = (facts.layers - sparse) * facts.intermediate_size + sparse * facts.shared_expert_size
    values = tokens * (hidden + inner / recipe.tensor_parallel)
    return _reading(ACTIVATION_TRIPS * values * DTYPE_BYTES[recipe.options.dtype], speed)


def _layer_seconds(recipe: Recipe, speed: Speed, tokens: float) -> float:
    parts = (_dense_seconds, _expert_seconds, _activation_seconds)
    return recipe.facts.layers * LAYER_SECONDS + sum(part(recipe, speed, tokens) for part in parts)


def _head_seconds(recipe: Recipe, speed: Speed, rows: float) -> float:
    head = weights.embedding_parameters(recipe.facts) / recipe.tensor_parallel
    size = head * DTYPE_BYTES[recipe.options.dtype]
    return max(_reading(size, speed), _computing(2 * head * rows, recipe, speed))


def _draft_seconds(recipe: Recipe, speed: Speed) -> float:
    """A draft model runs once for each draft token, and reads its layers and its output head each time."""
    draft, speculative = recipe.facts.draft, recipe.options.speculative
    if not (draft and speculative):
        return 0
    count = (draft.parameters - draft.replicated_parameters) / recipe.tensor_parallel
    reading = _reading(count * DTYPE_BYTES[recipe.options.dtype], speed)
    return speculative.tokens * (draft.cache.layers * LAYER_SECONDS + reading)


def _transfer_seconds(recipe: Recipe, speed: Speed, tokens: float, linked: bool) -> float:
    """Two all-reduces in each layer, and one transfer between pipeline stages."""
    if linked and speed.nvlink_gbs:
        delay, rate = NVLINK_SECONDS, speed.nvlink_gbs / 2 * 1e9 * NVLINK_SHARE
    else:
        delay, rate = PCIE_SECONDS, PCIE_BYTES_PER_SECOND
    sending = tokens * recipe.facts.hidden_size * DTYPE_BYTES[recipe.options.dtype] / rate
    ranks = recipe.tensor_parallel
    all_reduce = delay + 2 * (ranks - 1) / ranks * sending if ranks > 1 else 0
    return 2 * recipe.facts.layers * all_reduce + (recipe.pipeline_parallel - 1) * (delay + sending)


def step_seconds(
    recipe: Recipe,
    speed: Speed,
    *,
    linked: bool,
    batch: float = 0,
    context: int = 0,
    prompt: int = 0,
    prompts: float = 1,
    host_seconds: float = 0,
) -> float:
    """A token for each of `batch` requests of length `context`, and for `prompts` prompts of length `prompt`.

    A prompt over the engine's limit takes several passes. None is faster than the host launches it.
    """
    sequences = batch * recipe.options.max_beam_width
    # The worst case: draft tokens cost their time, and none is accepted.
    rows = sequences * (1 + lookahead.draft_length(recipe.options.speculative))
    passes = max(math.ceil(prompt / recipe.options.max_num_tokens), 1)
    tokens = (rows + prompts * prompt) / passes
    each = _layer_seconds(recipe, speed, tokens) + _transfer_seconds(recipe, speed, tokens, linked)
    attending = sequences * _reading(attention.read_bytes(recipe, context), speed)
    attending += prompts * _computing(attention.prompt_operations(recipe, prompt), recipe, speed)
    head = _head_seconds(recipe, speed, rows + (prompts if prompt else 0))
    return max(passes * each + attending + head + _draft_seconds(recipe, speed), passes * host_seconds)
