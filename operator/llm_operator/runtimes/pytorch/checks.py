"""What trtllm-serve would refuse or ignore, found before a GPU is taken."""

from llm_operator.api.facts import NO_MODELOPT_FILE, ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.api.serving import Serving
from llm_operator.runtimes import engineless, model_checks, rope
from llm_operator.runtimes.engineless import unsupported
from llm_operator.runtimes.protocol import GpuMismatch, Objection, Recipe
from llm_operator.runtimes.pytorch import extra_flags, families, offload, speculation

AMPERE = 80
_OR_VLLM = "or set spec.backend to vllm"


def check_model(facts: ModelFacts, options: EngineOptions, serving: Serving) -> Objection | None:
    return (
        engineless.check_files(facts)
        or engineless.check_options("pytorch", options)
        or _check_quantization(facts)
        or model_checks.check_unknown_size(facts)
        or _check_dtype(facts, options)
        or _check_rope(facts, options)
        or _check_adapters(facts, options)
        or speculation.check(facts, options)
        or offload.check(facts, serving)
        or extra_flags.check(serving)
    )


def check_split(recipe: Recipe) -> Objection | None:
    return engineless.check_split(recipe, pipelines=not recipe.facts.takes_images) or speculation.check_split(
        recipe
    )


def check_gpu(recipe: Recipe, compute_capability: int) -> GpuMismatch | None:
    needs = [("TensorRT-LLM", range(AMPERE, 1000), "compute capability 8.0 (Ampere) or later")]
    if recipe.facts.published_quantization:
        name = recipe.facts.published_as
        needs.append((f"A model published as {name}", *families.PUBLISHED[name].gpus))
    if recipe.facts.latent_size:
        needs.append(("Latent attention", *families.DATA_CENTRE))
    for subject, capabilities, description in needs:
        if compute_capability not in capabilities:
            return GpuMismatch(
                f"{subject} needs {description}, not {engineless.version(compute_capability)}",
                f"Name such a GPU in spec.gpu.products, {_OR_VLLM}.",
            )
    return None


def _check_quantization(facts: ModelFacts) -> Objection | None:
    if not facts.published_quantization:
        return None
    published = families.PUBLISHED.get(facts.published_as)
    if published is None:
        cause = "which the pytorch backend does not load"
    elif facts.architecture not in published.architectures:
        cause = f"which the pytorch backend does not load for {facts.architecture}"
    elif NO_MODELOPT_FILE in facts.published_layout:
        cause = "without the hf_quant_config.json that the pytorch backend reads"
    # It would take FP8 with other scales for unquantized weights.
    elif (
        facts.published_as == facts.published_format == "fp8"
        and facts.published_block_size != families.FP8_BLOCK
    ):
        cause = f"but not in the blocks of {families.FP8_BLOCK} that the pytorch backend needs"
    else:
        return None
    return unsupported(
        f"The model is published as {facts.published_as}, {cause}. "
        f"Point spec.model.uri at an unquantized copy, {_OR_VLLM}."
    )


def _check_dtype(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    if facts.dtype_unknown and facts.dtype == "float32":
        return unsupported(
            "config.json names no dtype, and the pytorch backend takes only 16-bit weights. "
            f"Plan with the model's safetensors files, whose headers tell the type, {_OR_VLLM}."
        )
    if facts.compute_dtype == "float32":
        return unsupported(
            f"The model is published in float32, which the pytorch backend does not convert. "
            f"Point spec.model.uri at a 16-bit copy, {_OR_VLLM}."
        )
    if options.dtype != facts.compute_dtype:
        return unsupported(
            f"spec.engine.dtype: the pytorch backend runs the model in its own {facts.compute_dtype}. "
            f"Remove it, {_OR_VLLM}."
        )
    return None


def _check_rope(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    # Gemma 4's code has that model's own kind.
    if facts.rope_scaling not in families.ROPE_SCALINGS and not facts.architecture.startswith("Gemma4"):
        return unsupported(
            f"The model has {facts.rope_scaling} RoPE scaling, which the pytorch backend cannot apply. "
            f"Point spec.model.uri at a model without it, {_OR_VLLM}."
        )
    # It would lower its own limit, with only a warning.
    if cause := rope.check_yarn("pytorch", facts, options):
        return unsupported(cause)
    return None


def _check_adapters(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    if options.lora is None:
        return None
    if facts.architecture not in families.WITH_ADAPTERS:
        cause = f"for {facts.architecture}"
    elif facts.published_quantization:
        cause = f"over weights published as {facts.published_as}"
    elif options.speculative:
        cause = "together with spec.engine.speculative"
    else:
        return None
    return unsupported(
        f"spec.adapters: the pytorch backend takes none {cause}. Remove them and spec.engine.lora, {_OR_VLLM}."
    )
