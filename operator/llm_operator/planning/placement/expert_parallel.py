"""Whether each tensor parallel rank holds some of a model's experts whole, or a slice of every one."""

from dataclasses import replace

from llm_operator.api.deployment import Gpu
from llm_operator.api.facts import ModelFacts
from llm_operator.runtimes.protocol import Objection, Recipe, Runtime

# The width that the kernels of quantized experts work in.
TILE = 128


def check_model(gpu: Gpu, facts: ModelFacts) -> Objection | None:
    if not gpu.expert_parallel or facts.experts:
        return None
    cause = f"spec.gpu.expertParallel needs a mixture-of-experts model, and this {facts.architecture} has no experts"
    return Objection("UnsupportedOption", f"{cause}. Remove it.")


def decide(sliced: Recipe, gpu: Gpu, runtime: Runtime) -> Recipe:
    whole = replace(sliced, expert_parallel=True)
    if gpu.expert_parallel is not None:
        return whole if gpu.expert_parallel else sliced
    if not (runtime.capabilities.expert_parallel and 1 < sliced.tensor_parallel <= sliced.facts.experts):
        return sliced
    return whole if runtime.check_split(sliced) or _has_slow_slices(sliced) else sliced


def _has_slow_slices(recipe: Recipe) -> bool:
    """Otherwise slices are as fast, as they load the ranks evenly. docs/explanation/planning.md has the figures."""
    facts = recipe.facts
    width = (facts.expert_size or facts.intermediate_size) / recipe.tensor_parallel
    return facts.published_format in ("fp8", "nvfp4") and (width <= TILE or width % TILE > 0)
