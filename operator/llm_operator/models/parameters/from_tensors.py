"""A model's dtype, parameter count and size, from its safetensors headers."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from llm_operator.api.facts import ModelFacts
from llm_operator.models.parameters.safetensors_header import Tensor

_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_BUFFER = re.compile(r"(\b(attn|attention)\.(masked_)?bias|\binv_freq|\bposition_ids)$")
_SCALE = re.compile(r"scale[^.]*$")
_DECODER_LAYER = re.compile(r"(model\.|model\.language_model\.|language_model\.model\.)?layers\.(\d{1,9})\.")
_ANY_LAYER = re.compile(r"\b(?:layers|h|block)\.(\d{1,9})\.")
_VISION = re.compile(
    r"\b(vision_tower|vision_model|visual|multi_modal_projector|mm_projector|embed_vision|patch_merge_mlp|connector)\."
)
_HEADS = ("lm_head.weight", "language_model.lm_head.weight")


class TensorSummary(NamedTuple):
    # The commonest type among the unquantized weights.
    dtype: str | None
    # The commonest among the quantized ones, as safetensors names it.
    packed_dtype: str | None
    # These two count parameters only if nothing is packed.
    elements: int
    vision_elements: int
    # The plain weights and the 8-bit floats, and the bytes of those that are packed in integers.
    single_elements: int
    integer_size: int
    has_mtp: bool
    size: int
    unloaded_size: int


def summarize(tensors: Mapping[str, Tensor], shape: ModelFacts) -> TensorSummary:
    tables = [name for name in tensors if name.endswith(("shared.weight", "coder.embed_tokens.weight"))]
    copies = {*tables[1:], *(_HEADS if shape.tied_embeddings else ())}
    loaded = {
        name: tensor
        for name, tensor in tensors.items()
        if not (name in copies or _BUFFER.search(name) or _is_mtp_layer(name, shape))
    }
    plain, packed = Counter[str](), Counter[str]()
    for name, tensor in loaded.items():
        if tensor.dtype in _FLOATS and not _SCALE.search(name):
            plain[_FLOATS[tensor.dtype]] += tensor.elements
        elif tensor.dtype not in _FLOATS and len(tensor.shape) > 1:
            packed[tensor.dtype] += tensor.size
    size = sum(tensor.size for tensor in tensors.values())
    return TensorSummary(
        dtype=max(plain, key=plain.__getitem__, default=None),
        packed_dtype=max(packed, key=packed.__getitem__, default=None),
        elements=sum(tensor.elements for tensor in loaded.values()),
        vision_elements=sum(tensor.elements for name, tensor in loaded.items() if _VISION.search(name)),
        single_elements=plain.total() + sum(size for dtype, size in packed.items() if dtype.startswith("F8")),
        integer_size=sum(size for dtype, size in packed.items() if not dtype.startswith("F8")),
        has_mtp=any(_is_mtp_layer(name, shape) for name in tensors),
        size=size,
        unloaded_size=size - sum(tensor.size for tensor in loaded.values()),
    )


def missing_layers(tensors: Mapping[str, Tensor], shape: ModelFacts) -> list[int]:
    """Empty also if no name has a layer's number."""
    matches = (_ANY_LAYER.search(name) for name in tensors if not _VISION.search(name))
    present = {int(match[1]) for match in matches if match}
    return [number for number in range(shape.layers) if number not in present] if present else []


def _is_mtp_layer(name: str, shape: ModelFacts) -> bool:
    """Multi-token prediction layers are loaded only for speculation. DeepSeek numbers them after the last layer."""
    layer = _DECODER_LAYER.match(name)
    return name.startswith(("mtp.", "model.mtp")) or bool(layer and int(layer[2]) >= shape.layers)
