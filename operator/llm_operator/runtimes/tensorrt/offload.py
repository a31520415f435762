"""KV cache offload: the pool in host memory to which the engine moves cached prefixes that it evicts."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.api.quantities import MIB
from llm_operator.api.serving import Serving
from llm_operator.runtimes import kv_cache
from llm_operator.runtimes.protocol import Objection, Recipe
from llm_operator.runtimes.tensorrt.families import attention_windows
from llm_operator.runtimes.tensorrt.quantization import formats


def check(facts: ModelFacts, options: EngineOptions, serving: Serving) -> Objection | None:
    """Without block reuse the engine would pin the memory, and never use it."""
    if serving.kv_cache_offload is None:
        return None
    if obstacle := formats.check_paged_attention(facts, options):
        cause, remedy = f"whose attention kernels take no {obstacle[0]}", obstacle[1]
    elif not serving.prefix_cache:
        cause, remedy = "which is off", "set spec.serving.prefixCache to true"
    else:
        return None
    message = f"spec.serving.kvCacheOffload extends the prefix cache, {cause}. Remove it, or {remedy}."
    return Objection("UnsupportedOption", message)


def rank_bytes(recipe: Recipe, serving: Serving) -> int:
    """Each rank allocates kv_cache_host_memory_bytes for itself."""
    return serving.offload_mib * MIB // (recipe.ranks // recipe.nodes)


def host_tokens(recipe: Recipe, serving: Serving) -> int:
    """Summed over the window sizes, among which the server splits the memory evenly."""
    pattern = attention_windows(recipe.facts, recipe.options.max_seq_len) or [recipe.options.max_seq_len]
    windows = set(pattern)
    tokens = rank_bytes(recipe, serving) / len(windows) / kv_cache.bytes_per_token(recipe)
    return sum(int(tokens * len(pattern) / pattern.count(window)) for window in windows)
