"""The data types and the quantization formats that vLLM loads, and on which GPUs."""

from llm_operator.api.facts import NO_MODELOPT_FILE, ModelFacts
from llm_operator.runtimes.vllm import registry

# The least compute capability, by ModelFacts.published_as. Marlin's kernels run FP8 and FP4 weights on GPUs
# that lack those types.
PUBLISHED = {
    "awq": 75,
    "gptq": 75,
    "fp8": 75,
    "fbgemm_fp8": 80,
    "mxfp4": 80,
    "mxfp8": 80,
    "compressed-tensors": 75,
    "compressed-tensors INT4": 75,
    "compressed-tensors INT8": 75,
    "compressed-tensors FP8": 75,
    "compressed-tensors NVFP4": 75,
    "compressed-tensors MXFP4": 80,
    "compressed-tensors MIXED": 80,
    "ModelOpt FP8": 80,
    "ModelOpt FP8_PER_CHANNEL_PER_TOKEN": 80,
    "ModelOpt FP8_PB_WO": 80,
    "ModelOpt MXFP8": 80,
    "ModelOpt NVFP4": 75,
    "ModelOpt W4A16_NVFP4": 75,
    "ModelOpt MIXED_PRECISION": 75,
}
_BFLOAT16_ONLY = ("mxfp4", "mxfp8", "ModelOpt MXFP8")
_BITS = {"awq": (4,), "gptq": (4, 8)}
# The departures from a method's plain layout that it reads.
_LAYOUTS = ("lm_head=true", "dynamic=true", "checkpoint_format=gptq_v2", NO_MODELOPT_FILE)


def unread_settings(facts: ModelFacts) -> list[str]:
    """Those of a quantized model that vLLM cannot apply."""
    # With one scale per channel, the order of the activations changes nothing.
    read = (*_LAYOUTS, *(() if facts.published_group_size else ("desc_act=true",)))
    unread = [setting for setting in facts.published_layout if setting not in read]
    bits = _BITS.get(facts.published_quantization or "")
    if bits and facts.published_bits not in (None, *bits):
        unread.append(f"{facts.published_bits} bits")
    return unread


def needs_bfloat16(facts: ModelFacts) -> bool:
    return facts.published_as in _BFLOAT16_ONLY


def default_dtype(facts: ModelFacts) -> str:
    if needs_bfloat16(facts) or not registry.architecture_of(facts).float16:
        return "bfloat16"
    return "float16" if facts.compute_dtype == "float32" else facts.compute_dtype


def flags(facts: ModelFacts) -> list[str]:
    return ["--allow-deprecated-quantization"] if facts.published_quantization == "fbgemm_fp8" else []
