"""What TensorRT-LLM 1.3.0 loads, and what each family of models can do there."""

import json
from collections.abc import Collection
from importlib import resources
from typing import NamedTuple

from llm_operator.api.facts import ModelFacts

# Written by scripts/record_trtllm_architectures.py.
_REGISTRY = json.loads((resources.files(__package__) / "architectures.json").read_text(encoding="utf-8"))
TEXT_MODELS: tuple[str, ...] = tuple(_REGISTRY["text"])
IMAGE_MODELS: tuple[str, ...] = tuple(_REGISTRY["images"])
ARCHITECTURES = TEXT_MODELS + IMAGE_MODELS
ROPE_SCALINGS = (None, "linear", "dynamic", "longrope", "su", "llama3", "yarn", "mrope")

# The lists below follow NVIDIA's support matrices.
WITH_ADAPTERS = ("LlamaForCausalLM", "MistralForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM")
WITH_MTP = (
    "DeepseekV3ForCausalLM",
    "Glm4MoeForCausalLM",
    "GlmMoeDsaForCausalLM",
    "NemotronHForCausalLM",
    "Qwen3_5MoeForCausalLM",
    "Qwen3_5MoeForConditionalGeneration",
)
WITH_EAGLE3 = (
    "GptOssForCausalLM",
    "Llama4ForConditionalGeneration",
    "LlamaForCausalLM",
    "Qwen3ForCausalLM",
    "Qwen3MoeForCausalLM",
)
# Some of their layers keep a recurrent state.
RECURRENT = (
    "NemotronHForCausalLM",
    "Qwen3NextForCausalLM",
    "Qwen3_5ForCausalLM",
    "Qwen3_5ForConditionalGeneration",
    "Qwen3_5MoeForCausalLM",
    "Qwen3_5MoeForConditionalGeneration",
)
WITHOUT_PREFIX_CACHE = (*RECURRENT, "Gemma4ForCausalLM", "Gemma4ForConditionalGeneration")


class Gpus(NamedTuple):
    capabilities: range
    description: str


class Published(NamedTuple):
    gpus: Gpus
    architectures: Collection[str] = ARCHITECTURES


DATA_CENTRE = Gpus(range(90, 120), "a Hopper or data-centre Blackwell GPU")
DATA_CENTRE_BLACKWELL = range(100, 120)
_BLACKWELL = Gpus(range(100, 1000), "a Blackwell GPU")
# The only size of block that the FP8 kernels take.
FP8_BLOCK = 128
# From NVIDIA's support matrix for quantized models.
_WITH_FP8_AND_NVFP4 = (
    "LlamaForCausalLM",
    "Llama4ForConditionalGeneration",
    "MixtralForCausalLM",
    "Qwen2ForCausalLM",
    "Qwen3ForCausalLM",
    "Qwen3MoeForCausalLM",
)
_WITH_FP8 = (
    *_WITH_FP8_AND_NVFP4,
    "Exaone4ForCausalLM",
    "Gemma3ForCausalLM",
    "Gemma3ForConditionalGeneration",
    "LlavaNextForConditionalGeneration",
    "MistralForCausalLM",
)
# By ModelFacts.published_as.
PUBLISHED = {
    "fp8": Published(DATA_CENTRE),
    "mxfp4": Published(_BLACKWELL),
    "ModelOpt FP8": Published(Gpus(range(89, 1000), "an Ada, Hopper or Blackwell GPU"), _WITH_FP8),
    "ModelOpt NVFP4": Published(_BLACKWELL, (*_WITH_FP8_AND_NVFP4, "DeepseekV3ForCausalLM")),
}


def default_dtype(facts: ModelFacts) -> str:
    return facts.compute_dtype
