"""Lookahead decoding: its build flags and Triton settings, and the engines that cannot have it."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions, Speculative
from llm_operator.api.serving import Serving
from llm_operator.runtimes.protocol import GpuMismatch, Objection, Recipe
from llm_operator.runtimes.tensorrt import families
from llm_operator.runtimes.tensorrt.quantization import formats

FIELD = "spec.engine.speculative"
# Phi's layers take no draft tokens, Gemma has no attention kernels for them, and an encoder-decoder fails to load.
_CONVERTERS = (families.LLAMA, families.QWEN)
_DATA_CENTRE_BLACKWELL, _OTHER_BLACKWELL = 100, 120
_PRECOMPILED_HEAD_SIZE = 128


def _size(speculative: Speculative) -> int:
    """Of an n-gram, which is the model's own token and the drafts after it.

    As in NVIDIA's example, the window and the verification set have that size too.
    """
    return speculative.tokens + 1


def draft_length(speculative: Speculative | None) -> int:
    """The tokens that a request adds to each step, besides its own."""
    if speculative is None:
        return 0
    if speculative.method != "lookahead":
        return speculative.tokens
    window = ngram = candidates = _size(speculative)
    return ngram - 2 + (window - 1 + candidates) * (ngram - 1)


def build_flags(speculative: Speculative) -> dict[str, object]:
    """trtllm-build adds the draft length to max_seq_len itself."""
    return {"--speculative_decoding_mode": "lookahead_decoding", "--max_draft_len": draft_length(speculative)}


def engine_settings(speculative: Speculative) -> dict[str, str | float]:
    sizes = ("lookahead_window_size", "lookahead_ngram_size", "lookahead_verification_set_size")
    return {"decoding_mode": "lookahead", **dict.fromkeys(sizes, _size(speculative))}


def check(facts: ModelFacts, options: EngineOptions, serving: Serving) -> Objection | None:
    if options.speculative is None:
        return None
    obstacle = _check_model(facts, options) or _check_options(facts, options) or _check_defaults(serving)
    if obstacle is None:
        return None
    cause, remedy = obstacle
    return Objection("UnsupportedOption", f"{FIELD}: lookahead decoding {cause}. Remove it, or {remedy}.")


def _check_model(facts: ModelFacts, options: EngineOptions) -> tuple[str, str] | None:
    if families.CONVERTERS[facts.architecture] not in _CONVERTERS:
        return f"does not support {facts.architecture}", "use a Llama, Mistral, Mixtral or Qwen model"
    if not (_compiles_kernels(facts) or facts.head_size == _PRECOMPILED_HEAD_SIZE):
        shape = f"{facts.attention_heads} heads of size {facts.head_size} with {facts.kv_heads} KV heads"
        return f"has no attention kernel for {shape}", "use another model"
    # The engine refuses differing windows, and its kernels for draft tokens do not check a single one.
    if families.attention_windows(facts, options.max_seq_len):
        return (
            "does not support sliding window attention",
            f"set spec.engine.maxSeqLen to {facts.sliding_window}",
        )
    return None


def _check_options(facts: ModelFacts, options: EngineOptions) -> tuple[str, str] | None:
    if options.max_beam_width > 1:
        return "does not support beam search", "remove spec.engine.maxBeamWidth"
    # The LoRA plugin counts one token for each request that is decoding.
    if options.lora:
        return "does not support LoRA adapters", "remove spec.adapters and spec.engine.lora"
    if not formats.has_fused_attention(options):
        return f"does not support {options.dtype}", "set spec.engine.dtype to float16 or bfloat16"
    # NVIDIA's support matrix has only 16 bits and FP8.
    if facts.published_quantization:
        cause = f"does not support weights published as {facts.published_quantization}"
        return cause, "point spec.model.uri at an unquantized copy"
    for field, name in (("format", formats.weight_format(options)), ("kvCache", formats.kv_format(options))):
        if name not in (None, "fp8"):
            return f"does not support {name}", f"set spec.engine.quantization.{field} to fp8"
    return None


def _check_defaults(serving: Serving) -> tuple[str, str] | None:
    defaults = serving.defaults
    if defaults.temperature or (defaults.temperature is None and (defaults.top_p or defaults.top_k)):
        return "is greedy, but spec.serving.defaults asks for sampling", "set the default temperature to 0"
    return None


def check_pipeline(options: EngineOptions, size: int) -> str | None:
    return (
        f"lookahead decoding ({FIELD}) runs in one stage only" if options.speculative and size > 1 else None
    )


def check_gpu(recipe: Recipe, capability: int) -> GpuMismatch | None:
    has_kernels = capability < _DATA_CENTRE_BLACKWELL or (
        capability >= _OTHER_BLACKWELL and _compiles_kernels(recipe.facts)
    )
    if recipe.options.speculative is None or has_kernels:
        return None
    return GpuMismatch(
        f"lookahead decoding has no attention kernel for compute capability {capability / 10}",
        f"Remove {FIELD}, or name an Ampere, Ada or Hopper GPU in spec.gpu.products.",
    )


def _compiles_kernels(facts: ModelFacts) -> bool:
    """Whether XQA compiles the model's attention kernels on demand. Otherwise it needs precompiled ones."""
    group = facts.attention_heads // facts.kv_heads
    return 32 % group == 0 and facts.head_size % 16 == 0 and facts.head_size <= 256
