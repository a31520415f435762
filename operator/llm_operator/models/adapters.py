"""Checks a LoRA adapter in PEFT's format against its base model."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from llm_operator.api.facts import ModelFacts
from llm_operator.portable.report import Failure

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"
DEFAULTS = {"r": 8, "lora_alpha": 8}
PATTERNS = {"r": "rank_pattern", "lora_alpha": "alpha_pattern"}
PREFIX = "base_model.model."
# The tensors of a safetensors file: each one's dtype, shape and data_offsets.
Header = Mapping[str, Mapping[str, Any]]
_WIDTHS = {"F32": 4, "F16": 2, "BF16": 2}
_FACTOR = re.compile(
    r"base_model\.model\.(model\.layers\.(0|[1-9][0-9]{0,5})\.(\w+\.\w+))\.lora_[AB]\.weight"
)
_MERGE = "Merge it into the base model with PEFT's merge_and_unload and deploy the result"
# Settings under which PEFT computes something other than W + scale * B @ A.
_VARIANTS = (
    "use_dora",
    "modules_to_save",
    "lora_bias",
    "trainable_token_indices",
    "target_parameters",
    "layer_replication",
    "alora_invocation_tokens",
    "use_qalora",
    "use_bdlora",
    "arrow_config",
)
_INITS_THAT_CHANGE_THE_BASE = ("pissa", "olora", "corda", "loftq", "lora_ga")
_HUGGING_FACE_NAME = re.compile(r"[A-Za-z0-9][-\w.]*/[-\w.]+")
# These say nothing about which family a model belongs to.
_COMMON_WORDS = {"base", "chat", "instruct", "mini", "small", "large", "awq", "gptq", "bnb", "bit", "int"}


class Checked(NamedTuple):
    rank: int
    modules: list[str]


def check_files(names: Collection[str]) -> None:
    if CONFIG not in names:
        raise Failure(
            "AdapterIncomplete", f"it has no {CONFIG}. Point its uri at what PEFT's save_pretrained wrote."
        )
    if WEIGHTS not in names:
        raise Failure(
            "AdapterIncomplete",
            f"it has no {WEIGHTS}. Pickled weights (.bin, .pt) can run code and are never loaded:"
            " save the adapter with safe_serialization=True.",
        )


def check(config: Mapping[str, Any], tensors: Header, base: ModelFacts, base_uri: str) -> Checked:
    """A failure's message follows the adapter's name."""
    if base.encoder_layers or base.latent_size:
        kind = "an encoder-decoder model" if base.encoder_layers else "a model with latent attention"
        raise _unsupported(f"{base_uri} is {kind}, which takes no adapters")
    _check_method(config)
    _check_numbers(config)
    named = config.get("base_model_name_or_path")
    trained_on = str(named)[:120] if named else "a model that it does not name"

    def mismatch(cause: str, advice: str = "") -> Failure:
        return Failure(
            "AdapterMismatch",
            f"it was trained on {trained_on} and does not fit {base_uri}: {cause}."
            f" Use an adapter for this model, or deploy its own base.{advice}",
        )

    shapes, modules = _module_shapes(base), _modules(tensors, base)
    ranks = {path: setting(config, "r", path) for path in modules}
    for path, (layer, module) in modules.items():
        if layer >= base.layers:
            raise mismatch(f"it changes {path}, and the model's last layer is {base.layers - 1}")
        if module not in shapes:
            raise mismatch(f"it changes {path}, where the model has experts")
        down, up = (_shape(tensors, f"{PREFIX}{path}.lora_{factor}.weight") for factor in "AB")
        if (up[0], down[1]) != shapes[module]:
            raise mismatch(f"its {path} has shape {[up[0], down[1]]}, and the model's {list(shapes[module])}")
        if (down[0], up[1]) != (ranks[path],) * 2:
            raise _unreadable(
                f"{CONFIG} gives {path} rank {ranks[path]}, but its tensors are {down} and {up}"
            )
    depth = 1 + max(layer for layer, _ in modules.values())
    if depth < base.layers and _targets_every_layer(config):
        raise mismatch(f"it has {depth} layers, and the model {base.layers}")
    if _of_other_families(trained_on, base_uri):
        advice = f" If it is the same model, correct base_model_name_or_path in {CONFIG}."
        raise mismatch("the shapes agree, but the names have no word in common", advice)
    return Checked(max(ranks.values()), sorted({module.partition(".")[2] for _, module in modules.values()}))


def _unsupported(cause: str, advice: str = _MERGE) -> Failure:
    return Failure("AdapterUnsupported", f"{cause}. {advice}.")


def _unreadable(cause: str) -> Failure:
    return Failure("AdapterUnreadable", f"{cause}. Save the adapter again with PEFT.")


def _check_method(config: Mapping[str, Any]) -> None:
    if config.get("peft_type") != "LORA":
        raise _unsupported(f"its peft_type is {str(config.get('peft_type'))[:40]}, and only LORA is served")
    variants = [key for key in _VARIANTS if config.get(key)]
    if config.get("bias") not in (None, "none"):
        variants.append("bias")
    if variants:
        raise _unsupported(f"{CONFIG} sets {variants[0]}, and only plain LoRA is served")
    if (start := str(config.get("init_lora_weights"))[:40].lower()).startswith(_INITS_THAT_CHANGE_THE_BASE):
        raise _unsupported(f"its init_lora_weights, {start}, changes the base model's weights too")


def _check_numbers(config: Mapping[str, Any]) -> None:
    for key, patterns in PATTERNS.items():
        types = (int,) if key == "r" else (int, float)
        by_pattern = config.get(patterns) or {}
        if not isinstance(by_pattern, dict):
            raise _unreadable(f"{patterns} in {CONFIG} is not an object")
        for field, value in [(key, config[key]), *((patterns, v) for v in by_pattern.values())]:
            if type(value) not in types or not 0 < value < math.inf:
                raise _unreadable(f"{field} in {CONFIG} holds {repr(value)[:40]}, not a positive number")
        for pattern in by_pattern:
            try:
                _ending(pattern)
            except re.error as error:
                raise _unreadable(
                    f"a key of {patterns} in {CONFIG} is no regular expression: {error}"
                ) from None


def _ending(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(.*\.)?({pattern})$")


def setting(config: Mapping[str, Any], key: str, path: str) -> Any:
    """A module's `r` or `lora_alpha`. As in PEFT, the first pattern that matches the end of its path wins."""
    by_pattern = config.get(PATTERNS[key]) or {}
    return next((value for pattern, value in by_pattern.items() if _ending(pattern).match(path)), config[key])


def _module_shapes(base: ModelFacts) -> dict[str, tuple[int, int]]:
    """Outputs by inputs."""
    hidden, inner = base.hidden_size, base.intermediate_size
    query, key = base.attention_heads * base.head_size, base.kv_heads * base.head_size
    attention = {"q": (query, hidden), "k": (key, hidden), "v": (key, hidden), "o": (hidden, query)}
    mlp = {} if base.experts else {"gate": (inner, hidden), "up": (inner, hidden), "down": (hidden, inner)}
    return {
        f"{block}.{name}_proj": shape
        for block, shapes in (("self_attn", attention), ("mlp", mlp))
        for name, shape in shapes.items()
    }


def _modules(tensors: Header, base: ModelFacts) -> dict[str, tuple[int, str]]:
    """Each adapted module's layer and kind, by its path, in the order of the layers."""
    known, modules = _module_shapes(base.replace(experts=0)), {}
    for name, tensor in tensors.items():
        match = _FACTOR.fullmatch(name)
        if not match or match[3] not in known:
            served = ", ".join(module.partition(".")[2] for module in known)
            advice = f"{_MERGE}, or train it with only these as target_modules"
            raise _unsupported(f"it holds {name[:120]}, and only LoRA on {served} is served", advice)
        if (dtype := str(tensor.get("dtype"))[:20]) not in _WIDTHS:
            raise _unreadable(f"{name} holds {dtype}, not floating-point numbers")
        modules[match[1]] = (int(match[2]), match[3])
    if not modules:
        raise _unreadable(f"{WEIGHTS} holds no tensors")
    return dict(sorted(modules.items(), key=lambda item: item[1]))


def _shape(tensors: Header, name: str) -> list[int]:
    if name not in tensors or [type(size) for size in tensors[name]["shape"]] != [int, int]:
        raise _unreadable(f"{name} is missing or no matrix")
    tensor = tensors[name]
    if (
        tensor["data_offsets"][1] - tensor["data_offsets"][0]
        != math.prod(tensor["shape"]) * _WIDTHS[tensor["dtype"]]
    ):
        raise _unreadable(f"the size of {name} does not match its shape")
    return list(tensor["shape"])


def _targets_every_layer(config: Mapping[str, Any]) -> bool:
    targets = config.get("target_modules")
    plain = isinstance(targets, list) and not any(re.search(r"\d", str(target)) for target in targets)
    return plain and config.get("layers_to_transform") in (None, []) and not config.get("exclude_modules")


def _of_other_families(trained_on: str, base_uri: str) -> bool:
    """Mistral-7B and Llama-3-8B have the same shapes, so only names tell them apart.

    Copies and quantized versions keep a word of the name. A folder's name is not compared.
    """
    if not (base_uri.startswith("hf://") and _HUGGING_FACE_NAME.fullmatch(trained_on)):
        return False
    ours, theirs = (
        set(re.findall("[a-z]{3,}", name.rstrip("/").rpartition("/")[2].lower())) - _COMMON_WORDS
        for name in (base_uri, trained_on)
    )
    return bool(ours and theirs) and not any(a in b or b in a for a in ours for b in theirs)
