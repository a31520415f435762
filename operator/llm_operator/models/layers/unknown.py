"""A cautious cache for a model whose layers we do not know."""

from collections.abc import Mapping

from llm_operator.api.facts import LayerCache, ModelFacts
from llm_operator.models.config_section import Settings
from llm_operator.models.layers import latent
from llm_operator.models.parameters.safetensors_header import Tensor

_STATE_SIZES = ("ssm_state_size", "mamba_d_state", "state_size", "linear_key_head_dim")
_USUAL_STATE_SIZE = 128


def assumed_caches(config: Settings, shape: ModelFacts, tensors: Mapping[str, Tensor]) -> list[LayerCache]:
    """Every layer keeps every token, whatever its window. One with a short convolution also has a state."""
    if shape.latent_size:
        caches = [LayerCache(layers=shape.layers, values=shape.latent_size)]
    else:
        value = max(_stated(config, "v_head_dim"), shape.head_size)
        caches = [LayerCache(layers=shape.layers, heads=shape.kv_heads, values=shape.head_size + value)]
    if _stated(config, "index_head_dim"):
        caches.append(latent.index_cache(config).replace(layers=shape.layers))
    channels = [
        each.shape[0] for name, each in tensors.items() if name.endswith("conv1d.weight") and each.shape
    ]
    if channels:
        size = max(_USUAL_STATE_SIZE, *(_stated(config, name) for name in _STATE_SIZES))
        layers = min(len(channels), shape.layers)
        state = max(4 * size * sum(channels) // layers // shape.attention_heads, 1)
        caches.append(
            LayerCache(layers=layers, heads=shape.attention_heads, fixed_bytes=state, recurrent=True)
        )
    return caches


def _stated(config: Settings, name: str) -> int:
    """An unknown family may use the name for something else."""
    value = config.get(name)
    return value if type(value) is int and 0 < value < 2**31 else 0
