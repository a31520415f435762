"""The shared check of a tensor or pipeline parallel size."""

from collections.abc import Callable

from llm_operator.runtimes.protocol import Objection, Recipe

MAX_RANKS_PER_NODE = 8


def check_size(field: str, size: int, obstacle: Callable[[int], str | None]) -> Objection | None:
    if (cause := obstacle(size)) is None:
        return None
    working = ", ".join(str(other) for other in range(1, MAX_RANKS_PER_NODE + 1) if obstacle(other) is None)
    fix = f"Sizes that work: {working}." if working else "No size works with the options in spec.engine."
    return Objection("InvalidSplit", f"spec.gpu.{field} cannot be {size}: {cause}. {fix}")


def check_draft_split(recipe: Recipe) -> Objection | None:
    """The draft model is split like its target, whose hidden states must all be in one stage."""
    if (draft := recipe.facts.draft) is None:
        return None

    def check_tensor(size: int) -> str | None:
        widths = {"attention heads": draft.attention_heads, "feed-forward columns": draft.intermediate_size}
        for name, number in widths.items():
            if number % size:
                return f"the draft model's {number} {name} do not divide by it"
        if draft.cache.heads % size and size % draft.cache.heads:
            return f"the draft model's {draft.cache.heads} key-value heads cannot be shared out evenly"
        return None

    def check_pipeline(size: int) -> str | None:
        return "spec.engine.speculative.method eagle3 needs all layers in one stage" if size > 1 else None

    return check_size("tensorParallel", recipe.tensor_parallel, check_tensor) or check_size(
        "pipelineParallel", recipe.pipeline_parallel, check_pipeline
    )
