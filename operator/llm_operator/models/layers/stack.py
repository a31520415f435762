"""All the layers of a decoder that we know."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from llm_operator.api.facts import ModelFacts
from llm_operator.models.config_section import Settings
from llm_operator.models.families import Decoder, MixerKind
from llm_operator.models.layers import attention, feed_forward, latent, recurrent
from llm_operator.models.layers.parts import Linear, Mixer

_MIXERS: dict[MixerKind, Callable[[Decoder, Settings, ModelFacts, int], Mixer]] = {
    "attention": attention.plain,
    "block_sparse": attention.block_sparse,
    "chunked": attention.chunked,
    "compressed": latent.compressed,
    "gated_delta": recurrent.gated_delta,
    "gemma4": attention.gemma4,
    "kimi_delta": recurrent.kimi_delta,
    "mamba": recurrent.mamba,
    "mimo": attention.mimo,
    "sparse": latent.sparse,
}


def _mixers(decoder: Decoder, config: Settings, shape: ModelFacts) -> list[Mixer]:
    build = latent.latent if decoder.mixer == "attention" and shape.latent_size else _MIXERS[decoder.mixer]
    return [build(decoder, config, shape, number) for number in range(shape.layers)]


def linears(decoder: Decoder, config: Settings, shape: ModelFacts) -> Iterator[Linear]:
    sparse = feed_forward.sparse_layers(config, shape.layers) if shape.experts else set()
    for number, mixer in enumerate(_mixers(decoder, config, shape)):
        if number in sparse:
            block = feed_forward.experts(decoder, config, shape)
        else:
            block = feed_forward.dense(decoder, config, shape, number)
        for linear in (*mixer.linears, *block):
            yield linear._replace(name=f"{decoder.prefix}.{number}.{linear.name}")


def read_caches(decoder: Decoder, config: Settings, shape: ModelFacts) -> dict[str, Any]:
    """Fields of ModelFacts. Empty if its heads and windows say all."""
    if decoder.mixer == "attention":
        return {}
    mixers = _mixers(decoder, config, shape)
    kinds = Counter(cache for mixer in mixers for cache in mixer.caches)
    groups = math.gcd(*(mixer.head_groups for mixer in mixers))
    caches = [cache.replace(layers=layers) for cache, layers in kinds.items()]
    return {"caches": caches} | ({"head_groups": groups} if groups else {})
