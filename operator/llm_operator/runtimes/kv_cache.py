"""The size of a token in the KV cache, which the planner and the servers' settings must agree on."""

from llm_operator.models.config import DTYPE_BYTES
from llm_operator.runtimes.protocol import Recipe


def bytes_per_layer(recipe: Recipe) -> int:
    """On one rank. Every rank holds the whole of a latent cache."""
    facts, quantization = recipe.facts, recipe.options.quantization
    values = facts.latent_size or 2 * recipe.rank_kv_heads * facts.head_size
    return values * (1 if quantization and quantization.kv_cache else DTYPE_BYTES[recipe.options.dtype])


def bytes_per_token(recipe: Recipe) -> int:
    return recipe.stage_layers * bytes_per_layer(recipe)
