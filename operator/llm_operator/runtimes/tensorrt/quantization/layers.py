"""The names of a model's linear layers in transformers, which is what `excludeLayers` matches."""

import fnmatch
import re
from collections.abc import Callable, Iterator

from llm_operator.api.facts import ModelFacts

# No format touches it, so naming it asks for what is already so.
HEAD = "lm_head"

# The names are listed, and the counts come from a tenant's config.json.
MAX_FEED_FORWARDS = 2**14

# Layers that the engine fuses into one, and that therefore share a format.
Group = tuple[str, ...]

_QKV = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
_OUTPUT = ("self_attn.o_proj",)
_GATED = ("gate_proj", "up_proj", "down_proj")
_GPT2 = "GPT2LMHeadModel"


def _block(facts: ModelFacts) -> list[Group]:
    """One block's groups. The second is the attention's output."""
    numbers = range(facts.experts)
    match facts.architecture:
        case "GPT2LMHeadModel":
            return [("attn.c_attn",), ("attn.c_proj",), ("mlp.c_fc",), ("mlp.c_proj",)]
        case "Starcoder2ForCausalLM":
            return [_QKV, _OUTPUT, ("mlp.c_fc",), ("mlp.c_proj",)]
        case "Phi3ForCausalLM":
            return [("self_attn.qkv_proj",), _OUTPUT, ("mlp.gate_up_proj",), ("mlp.down_proj",)]
        case "MixtralForCausalLM":
            return [
                _QKV,
                _OUTPUT,
                tuple(f"block_sparse_moe.experts.{n}.w{w}" for n in numbers for w in "123"),
            ]
        case "Qwen3MoeForCausalLM":
            return [_QKV, _OUTPUT, tuple(f"mlp.experts.{n}.{part}" for n in numbers for part in _GATED)]
        case _:
            return [_QKV, _OUTPUT, ("mlp.gate_proj", "mlp.up_proj"), ("mlp.down_proj",)]


def _in_every_block(facts: ModelFacts, block: list[Group]) -> Iterator[Group]:
    prefix = "transformer.h" if facts.architecture == _GPT2 else "model.layers"
    for number in range(facts.layers):
        for group in block:
            yield tuple(f"{prefix}.{number}.{name}" for name in group)


def groups(facts: ModelFacts) -> list[Group]:
    return list(_in_every_block(facts, _block(facts)))


def matcher(patterns: list[str]) -> Callable[[str], bool]:
    """A pattern names a layer, or a module and so all the layers in it."""
    either = "|".join(fnmatch.translate(pattern + tail) for pattern in patterns for tail in ("", ".*"))
    expression = re.compile(either)
    return lambda name: bool(patterns and expression.match(name))


def excludes_attention_output(facts: ModelFacts, patterns: list[str]) -> bool:
    if not patterns:
        return False
    excluded = matcher(patterns)
    return any(excluded(name) for (name,) in _in_every_block(facts, _block(facts)[1:2]))


def check_patterns(facts: ModelFacts, patterns: list[str]) -> str | None:
    """Why the patterns cannot be applied, with the fix."""
    if facts.layers * (facts.experts or 1) > MAX_FEED_FORWARDS:
        return f"the model has more than {MAX_FEED_FORWARDS} blocks or experts in all. Remove the field."
    fused = groups(facts)
    names = [name for group in fused for name in group]
    for pattern in patterns:
        if not any(map(matcher([pattern]), [HEAD, *names])):
            return f"{pattern!r} matches no linear layer. Their names run from {names[0]} to {names[-1]}."
    excluded = set(filter(matcher(patterns), names)).__contains__
    for group in fused:
        if any(map(excluded, group)) and not all(map(excluded, group)):
            named, missing = next(filter(excluded, group)), next(name for name in group if not excluded(name))
            return f"the engine fuses {named} with {missing}, so they share a format. Name both or neither."
    if all(map(excluded, names)):
        return "the patterns leave no layer to quantize. Narrow them, or remove the format."
    return None
