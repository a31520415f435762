"""Counts the parameters of a vision tower, and of the projector between it and the decoder."""

from llm_operator.models.config_section import Settings
from llm_operator.models.families import ImageModel

_COMPOSABLE = ("clip_vision_model", "siglip_vision_model", "pixtral")
_GATED = ("gemma4_vision", "pixtral", "qwen2_5_vl_vision")
_COLOURS = 3


def count(model: ImageModel, whole: Settings, text_width: int) -> int | None:
    """None for a tower of an unknown kind, or beside an audio tower."""
    if whole.section("audio_config"):
        return None
    section = whole.section("vision_config")
    kind = model.tower
    # Idefics3 and SmolVLM choose their decoder, but have a tower of their own.
    if model.composed and kind in _COMPOSABLE:
        kind = section.get("model_type", kind)
        if kind not in _COMPOSABLE:
            return None
    tower = Settings(section, kind)
    width = tower.number("embed_dim" if kind == "qwen2_vl_vision" else "hidden_size", "vt_hidden_size")
    inner = tower.number("intermediate_size", "vt_intermediate_size", default=4 * width)
    heads = tower.number("qkv_hidden_size", default=width)
    feed_forward = (3 if kind in _GATED else 2) * width * inner + inner + width
    layer = 3 * _linear(width, heads) + _linear(heads, width) + feed_forward + 4 * width
    total = tower.number("num_hidden_layers", "depth", "vt_num_hidden_layers") * layer + _embeddings(
        tower, width
    )
    if kind == "siglip_vision_model" and tower.get("vision_use_head", default=True):
        total += layer
    return total + _projector(model.model_type, whole, tower, width, text_width)


def _linear(inputs: int, outputs: int) -> int:
    return (inputs + 1) * outputs


def _embeddings(tower: Settings, width: int) -> int:
    patch = tower.number("patch_size")
    pixels = _COLOURS * patch**2 * tower.number("temporal_patch_size", default=1)
    return _linear(pixels, width) + _positions(tower, patch) * width


def _positions(tower: Settings, patch: int) -> int:
    match tower.model_type:
        case "pixtral" | "minimax_m3_vl_vision":
            return 0
        case "gemma4_vision":
            return 2 * tower.number("position_embedding_size")
        case "kimi_k25_vision":
            return tower.number("init_pos_emb_height", default=64) * tower.number(
                "init_pos_emb_width", default=64
            )
        case _:
            # Qwen's are rotary unless it gives their number.
            side = tower.number("image_size", default=0) // patch
            return tower.number("num_position_embeddings", default=side**2)


def _projector(model_type: str, whole: Settings, tower: Settings, width: int, text: int) -> int:
    match model_type:
        case "gemma3" | "gemma4":
            return width * text
        case "kimi_k25" | "kimi_k3":
            return _linear(4 * width, 4 * width) + _linear(4 * width, text)
        case "minimax_m3_vl":
            inner = whole.number("projector_hidden_size", default=text)
            return _linear(width, inner) + _linear(4 * text, inner) + 2 * _linear(inner, text)
        case "idefics3" | "smolvlm":
            return width * whole.number("scale_factor") ** 2 * text
        case "llava_next" | "llava_onevision":
            return _linear(width, text) + _linear(text, text)
        case "mistral3":
            return (width * whole.number("spatial_merge_size")) ** 2 + (width + text) * text
        case "aya_vision":
            inner = whole.number("alignment_intermediate_size", default=text)
            return _linear(width * whole.number("downsample_factor") ** 2, inner) + _linear(inner // 2, text)
        case "llama4":
            inner, outer = tower.number("projector_input_dim"), tower.number("projector_output_dim")
            return (
                tower.number("intermediate_size") * inner
                + outer**2
                + tower.number("vision_output_dim") * text
            )
        case _:
            # Qwen merges neighbouring patches into a token, and Qwen3-VL does so after several layers.
            merged = width * tower.number("spatial_merge_size") ** 2
            merger = _linear(merged, merged) + _linear(merged, text)
            return merger + 2 * width + len(tower.items("deepstack_visual_indexes")) * (merger + 2 * merged)
