"""config.json: RoPE, the number of experts, and whether the output layer is the embedding table."""

from collections.abc import Callable

from llm_operator.models.downgrading import rope
from llm_operator.models.downgrading.rope import Settings
from llm_operator.models.families import TEXT_MODELS
from llm_operator.models.parameters.safetensors_header import Tensor
from llm_operator.portable.report import Failure

TIED = "tie_word_embeddings"
# Release 5 saves `num_experts` of these as `num_local_experts`. The values are release 4's defaults.
_DEFAULT_EXPERTS = {"qwen3_moe": 128, "qwen3_vl_moe_text": 60}
# Release 5 ties these by the outer setting, and release 4 by that of `text_config`.
_TIED_OUTSIDE = ("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe")


def downgraded(config: Settings, has_output_layer: Callable[[], bool]) -> Settings:
    """`has_output_layer` tells whether the weights hold lm_head.weight."""
    model_type = str(config.get("model_type"))
    # A model is planned and built by its architecture, also under a type that is not listed, such as `ministral`.
    architecture = names[0] if isinstance(names := config.get("architectures"), list) and names else None
    known_type = model_type if rope.is_known(model_type) else TEXT_MODELS.get(str(architecture), model_type)
    config = _section(config, known_type, "")
    for name in ("text_config", "vision_config"):
        if isinstance(part := config.get(name), dict):
            own_type = str(part.get("model_type") or f"{model_type}_{name.removesuffix('_config')}")
            config = config | {name: _section(part, own_type, f"{name}.")}
    if not _is_from_release_5(config):
        return config
    if model_type in _TIED_OUTSIDE and isinstance(text := config.get("text_config"), dict):
        in_text = bool(text.get(TIED))
        tied = bool(config.get(TIED)) or (in_text and model_type.startswith("qwen2"))
        return config if tied == in_text else config | {"text_config": text | {TIED: tied}}
    # Release 5 calls every T5 tied. Release 4 would then drop the output layer, and scale the logits.
    unscaled = model_type == "mt5" or (model_type == "t5" and config.get("scale_decoder_outputs") is False)
    if unscaled and config.get(TIED, model_type == "t5") and has_output_layer():
        return config | {TIED: False}
    return config


def check_experts(config: Settings, find_tensor: Callable[[str], Tensor | None]) -> None:
    """Release 5 saves Qwen3-VL's experts transposed, which no setting can tell release 4 or vLLM."""
    text = config.get("text_config")
    if (
        config.get("model_type") != "qwen3_vl_moe"
        or not _is_from_release_5(config)
        or not isinstance(text, dict)
    ):
        return
    hidden, fused = text.get("hidden_size"), find_tensor("mlp.experts.gate_up_proj")
    if fused and len(fused.shape) == 3 and fused.shape[1] != hidden == fused.shape[2]:
        raise Failure(
            "UnsupportedArchitecture",
            f"The weights' mlp.experts.gate_up_proj has the shape {list(fused.shape)}, as transformers 5 saves it,"
            " and the GPU images read it transposed. Swap the last two dimensions of every"
            " mlp.experts.gate_up_proj and mlp.experts.down_proj in the safetensors files.",
        )


def _section(section: Settings, model_type: str, prefix: str) -> Settings:
    section = rope.downgraded(section, model_type, prefix)
    default = _DEFAULT_EXPERTS.get(model_type)
    if default and "num_experts" not in section and section.get("num_local_experts", default) != default:
        return {"num_experts" if key == "num_local_experts" else key: value for key, value in section.items()}
    return section


def _is_from_release_5(config: Settings) -> bool:
    major = str(config.get("transformers_version")).partition(".")[0]
    return major.isdecimal() and int(major) >= 5
