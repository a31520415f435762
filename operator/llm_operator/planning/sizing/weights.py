"""How many bytes a model's weights take in an engine."""

import math
import re

from llm_operator.api.facts import ModelFacts
from llm_operator.models.config import DTYPE_BYTES
from llm_operator.runtimes.protocol import Recipe

DEFAULT_GROUP_SIZE = 128
# Bytes per weight with its scales. nvfp4 has an 8-bit scale for every 16 weights.
_WIDTHS = {"fp8": 1.0, "int8_sq": 1.0, "int8_wo": 1.0, "nvfp4": 0.5 + 1 / 16}
_MXFP4_WIDTH = 0.5 + 1 / 32
# The other formats have 4 bits, and at most a 16-bit scale and a 16-bit zero point for each group.
_GROUP_BYTES = 4
_NUMBERED_LAYER = re.compile(r"(?:layers|\bh)\.(\d+)([.*]|$)")


def embedding_parameters(facts: ModelFacts) -> int:
    """Of the input embedding. The output head is as large."""
    return facts.vocab_size * facts.hidden_size


def body_parameters(facts: ModelFacts) -> int:
    """Of the layers."""
    embeddings = embedding_parameters(facts) * (1 if facts.tied_embeddings else 2)
    return max(facts.parameters - embeddings - facts.vision_parameters, 1)


def expert_parameters(facts: ModelFacts) -> int:
    """Of the experts among which a router chooses."""
    each = facts.expert_weights or 3 * facts.hidden_size * (facts.expert_size or facts.intermediate_size)
    return min((facts.layers - facts.dense_layers) * facts.experts * each, body_parameters(facts))


def unquantized_layers(recipe: Recipe) -> int:
    """A pattern that names one layer's number counts as that whole layer, and any other as all layers."""
    quantization, layers = recipe.options.quantization, recipe.facts.layers
    named: set[int] = set()
    for pattern in quantization.exclude_layers if quantization else ():
        if pattern.strip("*") == "lm_head":
            continue
        match = _NUMBERED_LAYER.search(pattern)
        # layers.1* also matches 10 to 19.
        if not match or (match[2] == "*" and 0 < 10 * int(match[1]) < layers):
            return layers
        named.add(int(match[1]))
    return sum(index < layers for index in named)


def _quantized_width(recipe: Recipe) -> float:
    facts, quantization = recipe.facts, recipe.options.quantization
    if facts.published_quantization:
        # The mean of the quantized modules and of those that were kept in 16 bits.
        embeddings = (facts.parameters - body_parameters(facts)) * DTYPE_BYTES[facts.dtype]
        published = (facts.weight_bytes - facts.unloaded_bytes - embeddings) / body_parameters(facts)
        if facts.published_quantization not in ("awq", "gptq"):
            return max(published, (facts.published_bits or 1) / 8)
        # An engine widens packed zero points to 16 bits.
        groups = _GROUP_BYTES / facts.published_group_size if facts.published_group_size else 0
        return max(published, (facts.published_bits or 1) / 8 + groups)
    if not quantization or not quantization.format:
        return DTYPE_BYTES[recipe.options.dtype]
    grouped = 0.5 + _GROUP_BYTES / (quantization.group_size or DEFAULT_GROUP_SIZE)
    return _WIDTHS.get(quantization.format, grouped)


def bytes_per_weight(recipe: Recipe, layers: int) -> float:
    """The mean over a run of layers that holds as many of the excluded ones as it can."""
    excluded = min(unquantized_layers(recipe) / layers, 1)
    return excluded * DTYPE_BYTES[recipe.options.dtype] + (1 - excluded) * _quantized_width(recipe)


def rank_expert_parameters(recipe: Recipe) -> float:
    """The fullest rank's part of them. Whole experts may not divide evenly."""
    facts, ranks = recipe.facts, recipe.tensor_parallel
    if recipe.expert_parallel:
        return expert_parameters(facts) * math.ceil(facts.experts / ranks) / facts.experts
    return expert_parameters(facts) / ranks


def rank_parameters(recipe: Recipe) -> float:
    """One rank's part of all layers. Routers, latent projections and scarce KV heads are on every rank."""
    facts, ranks = recipe.facts, recipe.tensor_parallel
    if facts.latent_size:
        repeated = (facts.latent_size + (facts.query_latent_size or 0)) * (1 - 1 / ranks)
    else:
        repeated = 2 * facts.head_size * (recipe.rank_kv_heads - facts.kv_heads / ranks)
    repeated += facts.experts * (1 - 1 / ranks)
    uneven = rank_expert_parameters(recipe) - expert_parameters(facts) / ranks
    return body_parameters(facts) / ranks + facts.layers * facts.hidden_size * repeated + uneven


def _stage_share(recipe: Recipe) -> float:
    """Layers without experts are small, so the stage that has fewest of them holds more than its share."""
    facts, layers = recipe.facts, recipe.stage_layers
    sparse = max(facts.layers - facts.dense_layers, 1)
    # In a hybrid model they alternate with the others. Elsewhere they come first.
    if facts.caches and 4 * facts.dense_layers > facts.layers:
        layers = math.ceil(sparse * layers / facts.layers) + 1
    return min(layers / sparse, 1)


def _further_replicated_bytes(recipe: Recipe, width: float) -> float:
    """Indexers and the like, and what latent projections take beyond the mean `width` of a quantized model."""
    facts = recipe.facts
    latent = facts.latent_size + (facts.query_latent_size or 0) if facts.latent_size else 0
    further = max(facts.replicated_bytes - facts.layers * facts.hidden_size * latent * width, 0)
    return further * (1 - 1 / recipe.tensor_parallel) / recipe.pipeline_parallel


def _padding_bytes(recipe: Recipe) -> float:
    """MXFP4 kernels pad each expert to whole tiles. These are the largest, of Marlin and TensorRT-LLM."""
    facts = recipe.facts
    if facts.published_quantization != "mxfp4" or not facts.experts:
        return 0
    slices = 1 if recipe.expert_parallel else recipe.tensor_parallel
    inner = (facts.expert_size or facts.intermediate_size) / slices
    growth = math.prod(
        math.ceil(size / tile) * tile / size for size, tile in ((facts.hidden_size, 256), (inner, 128))
    )
    return rank_expert_parameters(recipe) * _stage_share(recipe) * (growth - 1) * _MXFP4_WIDTH


def rank_bytes(recipe: Recipe) -> float:
    """On the fullest rank. The input embedding is not split, and an engine holds a tied one twice."""
    facts, layers = recipe.facts, recipe.stage_layers
    tables = 1 + (1 / recipe.tensor_parallel if recipe.pipeline_parallel == 1 else 0)
    # An encoder's engine has an embedding of its own. A vision tower is neither split nor quantized.
    plain = (tables + bool(facts.encoder_layers)) * embedding_parameters(facts) + facts.vision_parameters
    width = bytes_per_weight(recipe, layers)
    body = rank_parameters(recipe) * _stage_share(recipe) * width + _further_replicated_bytes(recipe, width)
    return (
        body
        + plain * DTYPE_BYTES[recipe.options.dtype]
        + _mtp_bytes(recipe, body / layers)
        + draft_bytes(recipe)
        + _padding_bytes(recipe)
    )


def draft_bytes(recipe: Recipe) -> float:
    """One rank's part of the draft model, which is loaded in the engine's data type."""
    if (draft := recipe.facts.draft) is None:
        return 0
    split = (draft.parameters - draft.replicated_parameters) / recipe.tensor_parallel
    return (split + draft.replicated_parameters) * DTYPE_BYTES[recipe.options.dtype]


def _mtp_bytes(recipe: Recipe, layer_bytes: float) -> float:
    """Multi-token prediction layers, which the last stage loads for speculation. None is smaller than a layer."""
    facts, speculative = recipe.facts, recipe.options.speculative
    if not (speculative and speculative.method == "mtp"):
        return 0
    return max(facts.unloaded_bytes / recipe.tensor_parallel, facts.mtp_layers * layer_bytes)


def adapter_bytes(recipe: Recipe, *, on_gpu: bool = False) -> int:
    """Room for an adapter on all seven modules, at the engine's rank rounded up as vLLM rounds it."""
    facts, lora = recipe.facts, recipe.options.lora
    if lora is None:
        return 0
    rank = max(8, 2 ** math.ceil(math.log2(lora.max_rank)))
    attention = 2 * (facts.attention_heads + facts.kv_heads) * facts.head_size
    rows = 7 * facts.hidden_size + attention + 3 * facts.intermediate_size
    # Each expert has its own three, on the GPUs that hold it.
    holders = recipe.tensor_parallel if on_gpu and recipe.expert_parallel else 1
    rows += 3 * math.ceil(facts.experts / holders) * (facts.hidden_size + (facts.expert_size or 0))
    return facts.layers * rank * rows * DTYPE_BYTES[recipe.options.dtype]
