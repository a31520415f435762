"""What TensorRT-LLM 1.2's PyTorch path loads."""

from collections.abc import Collection
from typing import NamedTuple

from llm_operator.api.facts import ModelFacts

# The part of its supported models that transformers can read, and that the planner can size.
TEXT_MODELS = (
    "DeepseekV3ForCausalLM",
    "Exaone4ForCausalLM",
    "Gemma3ForCausalLM",
    "GptOssForCausalLM",
    "LlamaForCausalLM",
    "MistralForCausalLM",
    "MixtralForCausalLM",
    "NemotronForCausalLM",
    "Phi3ForCausalLM",
    "Qwen2ForCausalLM",
    "Qwen3ForCausalLM",
    "Qwen3MoeForCausalLM",
)
# The llmapi model has no input for an image, so these serve text only.
IMAGE_MODELS = (
    "Gemma3ForConditionalGeneration",
    "Llama4ForConditionalGeneration",
    "LlavaNextForConditionalGeneration",
    "Mistral3ForConditionalGeneration",
    "Qwen2VLForConditionalGeneration",
    "Qwen2_5_VLForConditionalGeneration",
)
ARCHITECTURES = TEXT_MODELS + IMAGE_MODELS
ROPE_SCALINGS = (None, "linear", "dynamic", "longrope", "su", "llama3", "yarn", "mrope")


class Gpus(NamedTuple):
    capabilities: range
    description: str


class Published(NamedTuple):
    gpus: Gpus
    architectures: Collection[str] = ARCHITECTURES


DATA_CENTRE = Gpus(range(90, 120), "a Hopper or data-centre Blackwell GPU")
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
