"""What vLLM would refuse or ignore, found before a GPU is taken."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.api.serving import Serving
from llm_operator.runtimes import engineless, model_checks
from llm_operator.runtimes.engineless import unsupported
from llm_operator.runtimes.protocol import GpuMismatch, Objection, Recipe
from llm_operator.runtimes.vllm import extra_flags, families

# The image's CUDA 13 has nothing for older GPUs.
TURING = 75
AMPERE = 80


def check_model(facts: ModelFacts, options: EngineOptions, serving: Serving) -> Objection | None:
    if facts.architecture not in families.ARCHITECTURES:
        return Objection(
            "UnsupportedArchitecture",
            f"The vllm backend does not load {facts.architecture}. "
            "Point spec.model.uri at a model that docs/reference/backends.md lists.",
        )
    return (
        engineless.check_files(facts)
        or engineless.check_options("vllm", options)
        or _check_quantization(facts)
        or model_checks.check_unknown_size(facts)
        or _check_dtype(facts, options)
        or _check_features(facts, options, serving)
        or extra_flags.check(serving)
    )


def check_gpu(recipe: Recipe, compute_capability: int) -> GpuMismatch | None:
    facts, options = recipe.facts, recipe.options
    needs = [("vLLM", TURING, "")]
    if facts.published_quantization:
        needs.append(
            (f"A model published as {facts.published_as}", families.PUBLISHED[facts.published_as], "")
        )
    if options.dtype == "bfloat16":
        dtype = "float32" if facts.architecture in families.WITHOUT_FLOAT16 else "float16"
        needs.append(("bfloat16", AMPERE, f", or set spec.engine.dtype to {dtype}"))
    if engineless.has_fp8_cache(options):
        needs.append(("An fp8 KV cache", AMPERE, ", or remove spec.engine.quantization.kvCache"))
    for subject, least, other_fix in needs:
        if compute_capability < least:
            return GpuMismatch(
                f"{subject} needs compute capability {engineless.version(least)} or later, not "
                f"{engineless.version(compute_capability)}",
                f"Name a newer GPU in spec.gpu.products{other_fix}.",
            )
    # The planner falls back to float16 on a GPU that has no bfloat16.
    return _dtype_mismatch(facts, options)


def _check_quantization(facts: ModelFacts) -> Objection | None:
    if not (method := facts.published_quantization):
        return None
    unread = [setting for setting in facts.published_layout if setting not in families.LAYOUTS]
    if facts.published_bits not in (None, *families.BITS.get(method, [facts.published_bits])):
        unread.append(f"{facts.published_bits} bits")
    if facts.published_as in families.PUBLISHED and not unread:
        return None
    name = f"{facts.published_as} with {' and '.join(unread)}" if unread else facts.published_as
    other = "in its method's default layout" if unread else f"in: {', '.join(families.PUBLISHED)}"
    return unsupported(
        f"The model is published as {name}, which the vllm backend does not load. "
        f"Point spec.model.uri at an unquantized copy, or one {other}."
    )


def _check_dtype(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    mismatch = _dtype_mismatch(facts, options)
    return unsupported(f"{mismatch.cause}. {mismatch.advice}") if mismatch else None


def _dtype_mismatch(facts: ModelFacts, options: EngineOptions) -> GpuMismatch | None:
    method = facts.published_quantization
    if options.dtype == "float16" and facts.architecture in families.WITHOUT_FLOAT16:
        return GpuMismatch(
            f"spec.engine.dtype: {facts.architecture} overflows float16",
            "Use bfloat16, or float32 on a GPU older than Ampere.",
        )
    if (method and options.dtype == "float32") or (method == "mxfp4" and options.dtype != "bfloat16"):
        return GpuMismatch(
            f"spec.engine.dtype: a model published as {facts.published_as} cannot run in {options.dtype}",
            "Remove it.",
        )
    return None


def _check_features(facts: ModelFacts, options: EngineOptions, serving: Serving) -> Objection | None:
    if facts.rope_scaling not in families.ROPE_SCALINGS:
        return unsupported(
            f"The model has {facts.rope_scaling} RoPE scaling, which vLLM cannot apply. Point spec.model.uri at "
            f"a model with none, or with one of: {', '.join(filter(None, families.ROPE_SCALINGS))}."
        )
    if options.lora and facts.architecture not in families.WITH_ADAPTERS:
        return unsupported(
            f"spec.adapters: vLLM takes none for {facts.architecture}. Remove them and spec.engine.lora, "
            "or merge one into the model."
        )
    if not serving.chunked_prefill and options.max_seq_len > options.max_num_tokens:
        return unsupported(
            f"spec.serving.chunkedPrefill is false, so the longest prompt must fit in one pass of "
            f"{options.max_num_tokens} tokens. Remove it, or lower spec.engine.maxSeqLen to that."
        )
    return None
