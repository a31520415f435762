"""Counts a language model's parameters from config.json."""

from llm_operator.api.facts import ANY_LENGTH, ModelFacts
from llm_operator.models.config_section import Settings
from llm_operator.models.families import Decoder
from llm_operator.models.layers.stack import linears


def _embeddings(shape: ModelFacts, width: int) -> int:
    return shape.vocab_size * width * (1 if shape.tied_embeddings else 2)


def _per_layer_width(config: Settings) -> int:
    return config.number("hidden_size_per_layer_input", default=0)


def count_decoder(decoder: Decoder, config: Settings, shape: ModelFacts) -> int:
    hidden, modules = shape.hidden_size, list(linears(decoder, config, shape))
    biased = {"none": (), "qkv": decoder.attention[:-1], "all": ("",)}[decoder.biases]
    biases = sum(each.outputs * each.copies for each in modules if each.name.endswith(biased))
    routers = (shape.layers - shape.dense_layers) * shape.experts * hidden
    norms = (decoder.norms * shape.layers + 1) * hidden * (2 if decoder.biases == "all" else 1)
    norms += 2 * shape.head_size * shape.layers if decoder.head_norms else 0
    positions = shape.max_positions * hidden if decoder.learned_positions else 0
    # OPT may embed in fewer dimensions, and project to and from them.
    width = config.number("word_embed_proj_dim", default=hidden)
    embeddings = _embeddings(shape, width) + (2 * width * hidden if width != hidden else 0)
    # Gemma 4 may have a small embedding for each layer, and three projections to mix it in.
    embeddings += shape.layers * _per_layer_width(config) * (shape.vocab_size + 3 * hidden)
    return sum(each.weights for each in modules) + biases + routers + norms + positions + embeddings


def count_encoder_and_decoder(config: Settings, shape: ModelFacts) -> int:
    """Without biases and norms. A decoder layer attends twice: to itself and to the encoder."""
    hidden, encoder, decoder = shape.hidden_size, shape.encoder_layers, shape.layers
    widths = decoder * shape.intermediate_size
    widths += encoder * config.number("encoder_ffn_dim", default=shape.intermediate_size)
    feed_forward = (3 if str(config.get("feed_forward_proj")).startswith("gated") else 2) * hidden * widths
    attention = (encoder + 2 * decoder) * 4 * hidden * shape.attention_heads * shape.head_size
    positions = 0 if shape.max_positions == ANY_LENGTH else 2 * shape.max_positions * hidden
    return attention + feed_forward + positions + _embeddings(shape, hidden)
