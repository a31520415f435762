"""KV cache offload: the pool in host memory to which each rank moves the prefixes that it evicts."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.quantities import MIB
from llm_operator.api.serving import Serving
from llm_operator.runtimes.engineless import check_offload, unsupported
from llm_operator.runtimes.protocol import Objection, Recipe
from llm_operator.runtimes.pytorch import families


def settings(recipe: Recipe, serving: Serving) -> dict[str, int]:
    """Each rank allocates host_cache_size for itself."""
    return {"host_cache_size": serving.offload_mib * MIB // recipe.ranks} if serving.offload_mib else {}


def check(facts: ModelFacts, serving: Serving) -> Objection | None:
    if serving.kv_cache_offload and facts.architecture in families.WITHOUT_PREFIX_CACHE:
        return unsupported(
            "spec.serving.kvCacheOffload extends the prefix cache, which the pytorch backend lacks for "
            f"{facts.architecture}. Remove it, or change spec.backend."
        )
    return check_offload(serving)
