"""The shared check of a tensor or pipeline parallel size."""

from collections.abc import Callable

from llm_operator.runtimes.protocol import Objection

MAX_RANKS_PER_NODE = 8


def check_size(field: str, size: int, obstacle: Callable[[int], str | None]) -> Objection | None:
    if (cause := obstacle(size)) is None:
        return None
    working = ", ".join(str(other) for other in range(1, MAX_RANKS_PER_NODE + 1) if obstacle(other) is None)
    fix = f"Sizes that work: {working}." if working else "No size works with the options in spec.engine."
    return Objection("InvalidSplit", f"spec.gpu.{field} cannot be {size}: {cause}. {fix}")
