"""The tensor, pipeline and expert parallel splits that vLLM accepts."""

import math

from llm_operator.api.facts import ModelFacts
from llm_operator.runtimes import engineless
from llm_operator.runtimes.parallelism import MAX_RANKS_PER_NODE, check_draft_split, check_size
from llm_operator.runtimes.protocol import Objection, Recipe
from llm_operator.runtimes.vllm import registry

# It divides the blocks of FP8 experts into smaller ones, down to this size, to fit a rank's slice.
SMALLEST_FP8_BLOCK = 32


def check_split(recipe: Recipe) -> Objection | None:
    return (
        check_size("tensorParallel", recipe.tensor_parallel, lambda size: _check_tensor(recipe, size))
        or check_size("pipelineParallel", recipe.pipeline_parallel, lambda size: _check_stages(recipe, size))
        or check_draft_split(recipe)
        or _check_ranks(recipe)
    )


def _check_tensor(recipe: Recipe, size: int) -> str | None:
    facts = recipe.facts
    if cause := engineless.check_tensor(facts, size, slices_experts=False):
        return cause
    if recipe.expert_parallel:
        return f"the model has only {facts.experts} experts to share out" if size > facts.experts else None
    width, unit = facts.expert_size or 0, _expert_unit(facts) if size > 1 else 1
    if facts.experts and width % (size * unit):
        pieces = f" into multiples of {unit}" if unit > 1 else ""
        return (
            f"without spec.gpu.expertParallel, the model's expert width of {width} must divide by it{pieces}"
        )
    return None


def _expert_unit(facts: ModelFacts) -> int:
    """What a rank's slice of an expert must be a multiple of."""
    if facts.published_quantization == "mxfp4":
        # Its loader pads a slice to whole groups.
        return 1
    block = facts.published_block_size or 1
    if facts.published_quantization == "fp8" and math.gcd(block, facts.hidden_size) % SMALLEST_FP8_BLOCK == 0:
        block = SMALLEST_FP8_BLOCK
    return math.lcm(facts.published_group_size or 1, block)


def _check_stages(recipe: Recipe, size: int) -> str | None:
    """Stages may differ by a layer."""
    facts = recipe.facts
    if size > 1 and not registry.architecture_of(facts).pipelines:
        return f"this backend has no pipeline parallelism for {facts.architecture}"
    return f"the model has only {facts.layers} layers" if size > facts.layers else None


def _check_ranks(recipe: Recipe) -> Objection | None:
    if recipe.expert_parallel and recipe.tensor_parallel == 1:
        return Objection(
            "InvalidSplit",
            "spec.gpu.expertParallel shares the experts out among the tensor parallel GPUs, and "
            "spec.gpu.tensorParallel is 1. Raise that, or remove either.",
        )
    if recipe.ranks <= MAX_RANKS_PER_NODE * recipe.nodes:
        return None
    return Objection(
        "InvalidSplit",
        f"spec.gpu.tensorParallel times spec.gpu.pipelineParallel is {recipe.ranks}, but one replica "
        f"takes at most {MAX_RANKS_PER_NODE} GPUs of each node. Lower either.",
    )
