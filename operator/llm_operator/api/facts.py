"""What the inspect Job learns about a model."""

from typing import Annotated, Literal

from pydantic import Field

from llm_operator.api.schema import Count, Schema

Size = Annotated[int, Field(ge=1, le=2**31 - 1)]
Identifier = Annotated[str, Field(max_length=80, pattern=r"^[A-Za-z0-9_.-]+$")]
# max_positions of a model with relative positions only, such as T5.
ANY_LENGTH = 2**31 - 1
# Raised when an inspection finds more than before, so that pinned models are inspected again.
INSPECTION_VERSION = 2
MAX_WINDOW_PATTERN = 128
# publishedQuantization of a model whose tensors are quantized although no file says how.
UNDECLARED = "undeclared"
# In publishedLayout: what a model's files lack.
NO_MODELOPT_FILE = "hf_quant_config.json=missing"
NO_METHOD = "quant_method=missing"
NOTHING_QUANTIZED = "quantized_tensors=missing"
Digest = Annotated[str, Field(max_length=16, pattern=r"^[0-9a-f]+$")]


class Amendments(Schema):
    """What the fetch rewrites or adds in a model's files, each as a digest of the result."""

    rope: Digest | None = Field(
        None, description="Settings in config.json that transformers 4 would misread."
    )
    rope_layout: Digest | None = Field(
        None, description="RoPE by layer type with the default values, on which only vLLM fails."
    )
    tokenizer: Digest | None = Field(
        None, description="Tokenizer settings that transformers 4 would misread."
    )
    quantization: Digest | None = Field(None, description="ModelOpt's hf_quant_config.json.")
    chat_templates: Digest | None = Field(None, description="The files in additional_chat_templates.")


class ModelFacts(Schema):
    """The shape and size of a model, from config.json and the safetensors headers."""

    architecture: Identifier
    dtype: Literal["float32", "float16", "bfloat16"] = Field(
        description="Of the tensors that are not quantized."
    )
    dtype_unknown: bool = Field(
        False, description="No header was read and config.json names no type, so `dtype` is an upper bound."
    )
    declared_dtype: Literal["float16", "bfloat16"] | None = Field(
        None, description="The type that config.json asks for, where the tensors are float32."
    )
    layers: Size
    hidden_size: Size
    intermediate_size: Size
    attention_heads: Size
    kv_heads: Size
    head_size: Size
    vocab_size: Size
    max_positions: Size = Field(description="The longest sequence in tokens, RoPE scaling included.")
    declared_positions: Size | None = Field(
        None, description="config.json's `max_position_embeddings`, where `maxPositions` exceeds it."
    )
    parameters: Count = Field(0, description="Absent if unknown.")
    tied_embeddings: bool
    weight_bytes: Count = Field(0, description="Size of the published weights. Absent if unknown.")
    unloaded_bytes: Count = Field(
        0, description="The part of them that no server loads, such as multi-token prediction layers."
    )
    needs_remote_code: bool = Field(False, description="Only the repository's own Python reads config.json.")
    encoder_layers: Count = Field(
        0, description="Set for an encoder-decoder model; `layers` are the decoder's."
    )
    takes_images: bool = False
    vision_parameters: Count = Field(0, description="The part of `parameters` that reads images.")
    experts: Count = 0
    active_experts: Count = Field(0, description="Experts that one token passes through.")
    expert_size: Size | None = Field(None, description="Intermediate size of one expert.")
    shared_expert_size: Count = Field(
        0, description="Intermediate size of the experts that every token uses."
    )
    dense_layers: Count = Field(0, description="Layers without experts, in a model that has experts.")
    latent_size: Size | None = Field(None, description="Latent attention: values cached per token and layer.")
    query_latent_size: Size | None = None
    rope_scaling: Identifier | None = None
    sliding_window: Size | None = None
    window_pattern: Annotated[str, Field(max_length=MAX_WINDOW_PATTERN, pattern=r"^[SF]+$")] | None = Field(
        None, description="Whether each layer's attention is sliding (S) or full (F). The pattern repeats."
    )
    published_quantization: Identifier | None = Field(
        None, description="The `quant_method`, `modelopt`, or `undeclared` if only the tensors show one."
    )
    published_format: Identifier | None = Field(None, description="Such as `fp8`, `nvfp4` or `int4`.")
    published_bits: Size | None = None
    published_group_size: Size | None = Field(None, description="Weights of a row that share a scale.")
    published_block_size: Size | None = Field(None, description="Side of a square that shares a scale.")
    published_layout: list[Annotated[str, Field(max_length=64)]] = Field(
        [],
        max_length=8,
        description="Where it departs from its method's plain layout, such as `desc_act=true`.",
    )
    published_kv_cache: Identifier | None = Field(
        None, description="The KV cache format that a ModelOpt checkpoint was calibrated for."
    )
    amendments: Amendments | None = None

    @property
    def native_positions(self) -> int:
        """The longest sequence that every backend serves."""
        return self.declared_positions or self.max_positions

    @property
    def compute_dtype(self) -> str:
        """The type that the model's makers run it in."""
        return self.declared_dtype or self.dtype

    @property
    def published_as(self) -> str:
        """For people. Most methods have only one format."""
        method, name = self.published_quantization, (self.published_format or "").upper()
        if method in ("modelopt", "compressed-tensors", UNDECLARED):
            return f"{'ModelOpt' if method == 'modelopt' else method} {name}".strip()
        return method or ("an unknown type" if self.dtype_unknown else self.dtype)


class InspectedModel(Schema):
    """A model pinned to its content."""

    content: Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$", max_length=64)] = Field(
        description="The hub's commit, or a digest of the names, sizes and times of the files in a folder."
    )
    facts: ModelFacts
    version: Size = Field(1, description="Of the inspection. After an upgrade, an older one is repeated.")
    calibration: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$", max_length=64)] | None = Field(
        None, description="Digest of the samples in the user's own calibration file."
    )
