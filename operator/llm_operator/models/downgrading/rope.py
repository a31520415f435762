"""transformers 5 gathers RoPE under `rope_parameters`. Release 4 ignores that, and silently takes its defaults."""

import math
from typing import Any

from llm_operator.portable.report import Failure

Settings = dict[str, Any]

THETA, SCALING, PARTIAL = "rope_theta", "rope_scaling", "partial_rotary_factor"
PARAMETERS, LOCAL_THETA = "rope_parameters", "rope_local_base_freq"
TRAINED_LENGTH = "original_max_position_embeddings"

_PLAIN = """
    arcee cohere cohere2 deepseek_v2 deepseek_v3 exaone4 gemma gemma2 granite granitemoe llama llama4_vision_model
    mistral olmo olmo2 olmo3 olmoe phi3 pixtral qwen2 qwen2_moe qwen3 qwen3_moe seed_oss starcoder2
""".split()  # noqa: SIM905
# By model type, where 4.57.3's class differs from `_USUAL`. It lists every type that tensorrt takes.
_USUAL: Settings = {THETA: 10_000, SCALING: None, PARTIAL: 1}
_DEFAULTS: dict[str, Settings] = {
    **{name: {} for name in _PLAIN},
    **{name: {PARTIAL: 0.5} for name in ("glm", "glm4", "glm4_moe", "nemotron", "phi")},
    **{name: {PARTIAL: 0.25} for name in ("gpt_neox", "stablelm")},
    **{name: {THETA: 1_000_000} for name in ("mixtral", "phimoe", "qwen2_vl_text", "qwen2_5_vl_text")},
    **{name: {THETA: 5_000_000} for name in ("qwen3_vl_text", "qwen3_vl_moe_text")},
    "llama4_text": {THETA: 500_000},
    "gemma3_text": {THETA: 1_000_000, LOCAL_THETA: 10_000},
    "apertus": {
        THETA: 12_000_000,
        SCALING: {"rope_type": "llama3", "factor": 8, TRAINED_LENGTH: 8192}
        | {"low_freq_factor": 1, "high_freq_factor": 4},
    },
    "gpt_oss": {
        THETA: 150_000,
        SCALING: {"rope_type": "yarn", "factor": 32, TRAINED_LENGTH: 4096}
        | {"beta_fast": 32, "beta_slow": 1, "truncate": False},
    },
}
_OWN_NAMES = {"gpt_neox": {THETA: "rotary_emb_base", PARTIAL: "rotary_pct"}}
# Release 4 scales only the full-attention layers of these.
_UNSCALED_WINDOWS = ("gemma3_text", "olmo3")
# The types that release 4 knows, and the numbers that each needs.
_NEEDED = {
    "default": (),
    "linear": ("factor",),
    "dynamic": ("factor",),
    "yarn": ("factor", TRAINED_LENGTH),
    "longrope": (TRAINED_LENGTH,),
    "llama3": ("factor", "low_freq_factor", "high_freq_factor", TRAINED_LENGTH),
}
# `axial` is release 5's name for a vision tower's plain RoPE.
_ALIASES = {"mrope": "default", "axial": "default", "su": "longrope"}
_FACTOR_LISTS = ("short_factor", "long_factor")


def is_known(model_type: str) -> bool:
    return model_type in _DEFAULTS


def downgraded(section: Settings, model_type: str, prefix: str) -> Settings:
    """`section` is config.json or a part of it. `prefix` is that part's key with a dot, for messages."""
    if not is_known(model_type) or section.get(PARAMETERS) is None:
        return section
    names = _OWN_NAMES.get(model_type, {})
    defaults = {names.get(key, key): value for key, value in (_USUAL | _DEFAULTS[model_type]).items()}
    meant = {names.get(key, key): value for key, value in _meant(section, model_type, prefix).items()}
    if all(_untyped(section.get(key, defaults.get(key))) == _untyped(value) for key, value in meant.items()):
        return section
    if meant[SCALING] is None and defaults[SCALING]:
        meant[SCALING] = {"rope_type": "default"}  # for null, release 5 would take the class's scaling
    # Left in, it would win over the other keys in some readers.
    return {key: value for key, value in section.items() if key != PARAMETERS} | meant


def _untyped(value: Any) -> Any:
    """`type` is only the older spelling of `rope_type`."""
    return {key: part for key, part in value.items() if key != "type"} if isinstance(value, dict) else value


def _meant(section: Settings, model_type: str, prefix: str) -> Settings:
    """In release 4's keys."""
    where = f"{prefix}{PARAMETERS}"
    parameters = _object(section[PARAMETERS], where)
    meant: Settings = {}
    if any(key.endswith("_attention") for key in parameters):
        parameters, meant = _of_full_attention(parameters, model_type, where)
        where += ".full_attention"
    for key in (THETA, PARTIAL):
        if parameters.get(key) is not None:
            meant[key] = _positive(parameters[key], f"{where}.{key}")
    if meant.get(PARTIAL, 1) > 1:
        raise _malformed(f"{where}.{PARTIAL}", "at most 1", meant[PARTIAL])
    if scaling := section.get(SCALING):
        # Added after saving, as model cards advise for YaRN. Both releases then ignore the saved scaling.
        return {key: section.get(key) or value for key, value in meant.items()} | {SCALING: scaling}
    return meant | _scaling(parameters, section, model_type, where)


def _of_full_attention(by_layer: Settings, model_type: str, where: str) -> tuple[Settings, Settings]:
    """Also returns the settings for the other layers."""
    full = _object(by_layer.get("full_attention") or {}, f"{where}.full_attention")
    meant = {}
    for kind, given in by_layer.items():
        other = _object(given or {}, f"{where}.{kind}")
        if kind == "full_attention" or not other:
            continue
        if model_type not in _UNSCALED_WINDOWS:
            readable = other == full
        elif LOCAL_THETA in _DEFAULTS[model_type]:
            readable = _type_of(other) == "default"
            if other.get(THETA) is not None:
                meant[LOCAL_THETA] = _positive(other[THETA], f"{where}.{kind}.{THETA}")
        else:
            readable = _type_of(other) == "default" and other.get(THETA) == full.get(THETA)
        if not readable:
            raise _unsupported(f"{where}.{kind}", f"no such RoPE for those layers of a {model_type} model")
    return full, meant


def _scaling(parameters: Settings, section: Settings, model_type: str, where: str) -> Settings:
    kind = _type_of(parameters)
    if kind not in _NEEDED:
        raise _unsupported(f"{where}.rope_type", f"no type {kind!r}, only {', '.join(_NEEDED)}")
    scaling = {key: value for key, value in parameters.items() if key not in (THETA, PARTIAL)}
    scaling |= {key: kind for key in ("rope_type", "type") if key == "rope_type" or key in scaling}
    if kind == "default":
        return {SCALING: scaling if "mrope_section" in scaling else None}
    length = section.get("max_position_embeddings")
    if TRAINED_LENGTH in _NEEDED[kind]:
        scaling[TRAINED_LENGTH] = section.get(TRAINED_LENGTH) or scaling.get(TRAINED_LENGTH) or length
    for key in _NEEDED[kind]:
        _positive(scaling.get(key), f"{where}.{key}")
    return _longrope(scaling, length, model_type, where) if kind == "longrope" else {SCALING: scaling}


def _longrope(scaling: Settings, length: Any, model_type: str, where: str) -> Settings:
    for key in _FACTOR_LISTS:
        if not isinstance(scaling.get(key), list) or not scaling[key]:
            raise _malformed(f"{where}.{key}", "a list of numbers", scaling.get(key))
        for factor in scaling[key]:
            _positive(factor, f"each of {where}.{key}")
    trained = scaling[TRAINED_LENGTH]
    if (
        scaling.get("factor") is not None
        and _positive(scaling["factor"], f"{where}.factor") * trained != length
    ):
        raise _unsupported(
            f"{where}.factor", f"only the ratio of max_position_embeddings to {TRAINED_LENGTH}"
        )
    if model_type == "phi3":
        if scaling.get("attention_factor") is not None:
            raise _unsupported(f"{where}.attention_factor", "no such setting for a phi3 model")
        # Its class refuses any further key.
        scaling = {"type": "longrope"} | {key: scaling[key] for key in _FACTOR_LISTS}
    return {SCALING: scaling, TRAINED_LENGTH: trained}


def _type_of(parameters: Settings) -> str:
    kind = str(parameters.get("rope_type") or parameters.get("type") or "default")
    return _ALIASES.get(kind, kind)


def _object(value: Any, key: str) -> Settings:
    if not isinstance(value, dict):
        raise _malformed(key, "an object", value)
    return value


def _positive(value: Any, key: str) -> Any:
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise _malformed(key, "a positive number", value)
    return value


def _malformed(key: str, expected: str, value: Any) -> Failure:
    advice = "Copy the value from the base model's config.json."
    return Failure("ModelUnreadable", f"config.json: {key} must be {expected}, not {value!r:.80}. {advice}")


def _unsupported(key: str, lack: str) -> Failure:
    advice = "Use a model with its base model's RoPE."
    return Failure(
        "UnsupportedArchitecture",
        f"config.json: {key} cannot be served, as transformers 4 has {lack}. {advice}",
    )
