"""Quantization formats: which models and GPUs have them, and what they switch off."""

from dataclasses import dataclass

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.runtimes.tensorrt.quantization import layers

DEFAULT_GROUP_SIZE = 128
GROUP_SIZES = (64, 128)
# The converters make these, with no sample text.
WEIGHT_ONLY = {"int8_wo": "int8", "int4_wo": "int4"}


@dataclass(frozen=True)
class Gpus:
    """The compute capabilities that have a format's kernels."""

    description: str
    first: int
    missing: range = range(0)

    def __contains__(self, capability: int) -> bool:
        return capability >= self.first and capability not in self.missing


_BLACKWELL_ON = range(100, 1000)
INTEGER_GPUS = Gpus("an Ampere, Ada or Hopper GPU", 80, range(100, 120))
_GROUPWISE_GPUS = Gpus("an Ampere, Ada or Hopper GPU", 80, _BLACKWELL_ON)
GPUS = {
    "fp8": Gpus("an Ada, Hopper or Blackwell GPU", 89),
    "int8_sq": INTEGER_GPUS,
    "int8_wo": INTEGER_GPUS,
    "int4_wo": INTEGER_GPUS,
    "int4_awq": _GROUPWISE_GPUS,
    "w4a8_awq": Gpus("an Ada or Hopper GPU", 89, _BLACKWELL_ON),
    "nvfp4": Gpus("a Blackwell GPU", 100),
}

_DENSE = ("fp8", "int8_sq", "int4_awq", "w4a8_awq", "nvfp4")
# What quantize.py makes of each architecture. One that is absent gets no quantized KV cache either.
# trtllm-build cannot load the stacked NVFP4 scales of experts from such a checkpoint.
# Model Optimizer 0.37 fails on the attention class that transformers 4.57 has for Qwen2Moe.
CALIBRATED = {
    "LlamaForCausalLM": _DENSE,
    "MistralForCausalLM": _DENSE,
    "MixtralForCausalLM": ("fp8",),
    "Qwen2ForCausalLM": _DENSE,
    "Qwen3ForCausalLM": ("fp8", "int8_sq", "int4_awq", "nvfp4"),
    "Qwen3MoeForCausalLM": ("fp8",),
    "GemmaForCausalLM": ("fp8", "int8_sq", "int4_awq"),
    "Gemma2ForCausalLM": ("fp8", "int8_sq", "int4_awq"),
    "Gemma3ForCausalLM": ("fp8", "int4_awq", "w4a8_awq"),
    "Phi3ForCausalLM": ("fp8", "int8_sq"),
    "GPT2LMHeadModel": ("fp8",),
    "Starcoder2ForCausalLM": ("fp8",),
}


@dataclass(frozen=True)
class Published:
    """A `quant_method` that a converter recognizes in config.json, with no flag."""

    architectures: tuple[str, ...]
    gpus: Gpus
    grouped: bool


_GROUPWISE = Published(
    ("LlamaForCausalLM", "MistralForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM"), _GROUPWISE_GPUS, True
)
PUBLISHED = {
    "awq": _GROUPWISE,
    "gptq": _GROUPWISE,
    "fbgemm_fp8": Published(("LlamaForCausalLM",), Gpus("a Hopper GPU", 90, _BLACKWELL_ON), False),
}

_WITH_FP8_ATTENTION = ("fp8", "w4a8_awq", "nvfp4")


def weight_format(options: EngineOptions) -> str | None:
    return options.quantization.format if options.quantization else None


def kv_format(options: EngineOptions) -> str | None:
    return options.quantization.kv_cache if options.quantization else None


def group_size(options: EngineOptions) -> int:
    return (options.quantization and options.quantization.group_size) or DEFAULT_GROUP_SIZE


def formats_of(architecture: str) -> list[str]:
    return [*CALIBRATED.get(architecture, ()), *WEIGHT_ONLY]


def calibrates(facts: ModelFacts, options: EngineOptions) -> bool:
    return kv_format(options) is not None or weight_format(options) not in (None, *WEIGHT_ONLY)


def has_fused_attention(options: EngineOptions) -> bool:
    return options.dtype != "float32"


def check_paged_attention(facts: ModelFacts, options: EngineOptions) -> tuple[str, str] | None:
    """What rules out the kernels behind prefix caching and chunked prefill, and the remedy.

    trtllm-build drops them with only a warning. It also does for FP8 before Ada, but no format
    that keeps them with an FP8 cache runs there, so the answer holds for every GPU.
    """
    quantization = options.quantization
    if facts.encoder_layers:
        return "encoder", "point spec.model.uri at a decoder-only model"
    if not has_fused_attention(options):
        return options.dtype, "set spec.engine.dtype to float16 or bfloat16"
    if quantization is None or quantization.kv_cache is None:
        return None
    if quantization.kv_cache == "int8":
        return "int8 KV cache", "remove spec.engine.quantization.kvCache"
    if quantization.format not in _WITH_FP8_ATTENTION:
        return (
            f"fp8 KV cache beside {quantization.format or '16-bit'} weights",
            "remove spec.engine.quantization.kvCache, or set its format to fp8",
        )
    # FP8 attention takes the scale of its output from the next layer, which has none in 16 bits.
    if layers.excludes_attention_output(facts, quantization.exclude_layers):
        return (
            "fp8 KV cache beside a 16-bit attention output",
            "remove spec.engine.quantization.kvCache, or name no attention output in excludeLayers",
        )
    return None


def has_paged_attention(facts: ModelFacts, options: EngineOptions) -> bool:
    return check_paged_attention(facts, options) is None
