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
Digest = Annotated[str, Field(max_length=16, pattern=r"^[0-9a-f]+$")]


class Amendments(Schema):
    """What the fetch rewrites or adds in a model's files, each as a digest of the result."""

    rope: Digest | None = Field(None, description="RoPE settings that transformers 4 would misread.")
    tokenizer: Digest | None = Field(
        None, description="Tokenizer settings that transformers 4 would misread."
    )
    quantization: Digest | None = Field(None, description="ModelOpt's hf_quant_config.json.")
    chat_templates: Digest | None = Field(None, description="The files in additional_chat_templates.")


class ModelFacts(Schema):
    """The shape and size of a model, from config.json and the safetensors headers."""

    architecture: Identifier
    dtype: Literal["float32", "float16", "bfloat16"]
    layers: Size
    hidden_size: Size
    intermediate_size: Size
    attention_heads: Size
    kv_heads: Size
    head_size: Size
    vocab_size: Size
    max_positions: Size
    parameters: Count
    tied_embeddings: bool
    weight_bytes: Count = Field(description="Size of the published weights.")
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
    published_quantization: Identifier | None = None
    published_bits: Size | None = None
    published_group_size: Size | None = None
    amendments: Amendments | None = None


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
