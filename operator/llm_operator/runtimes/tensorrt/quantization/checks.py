"""Refuses quantization settings that would fail or have no effect."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions, Quantization
from llm_operator.runtimes import extra_args
from llm_operator.runtimes.protocol import GpuMismatch, Recipe
from llm_operator.runtimes.tensorrt.quantization import calibrate, formats, layers

FIELD = "spec.engine.quantization"
_USE_ORIGINAL = f"Point spec.model.uri at the unquantized model and set {FIELD}."
# The weight-only kernels interleave each matrix in tiles of this many rows.
WEIGHT_ONLY_TILE = 64
NVFP4_BLOCK = 16


def check_options(facts: ModelFacts, options: EngineOptions) -> str | None:
    """The cause and the fix, for what depends on no hardware."""
    quantization = options.quantization
    return (
        _check_published(facts, options)
        or _check_dtype(facts, options)
        or (quantization and _check_format(facts, quantization))
        or (quantization and _check_exclusions(facts, quantization))
        or _check_step_options(facts, options)
    )


def _check_published(facts: ModelFacts, options: EngineOptions) -> str | None:
    if (method := facts.published_quantization) is None:
        return None
    cause = f"The model is published quantized ({facts.published_as})"
    published = formats.PUBLISHED.get(method)
    if published is None:
        return f"{cause}, and the tensorrt backend reads only {', '.join(formats.PUBLISHED)}. {_USE_ORIGINAL}"
    if facts.architecture not in published.architectures:
        return f"{cause}, which is read only for {', '.join(published.architectures)}. {_USE_ORIGINAL}"
    if options.quantization:
        return f"{cause}, and cannot be quantized again. Remove {FIELD}. Or: {_USE_ORIGINAL}"
    if published.grouped and (
        facts.published_bits != 4 or facts.published_group_size not in formats.GROUP_SIZES
    ):
        groups = f"groups of {size}" if (size := facts.published_group_size) else "no groups"
        return (
            f"{cause} with {facts.published_bits} bits and {groups}, but the kernels take 4 bits "
            f"in groups of 64 or 128. {_USE_ORIGINAL}"
        )
    # It drops the zero points of asymmetric GPTQ with only a warning, and the engine then writes nonsense.
    if facts.published_layout:
        return (
            f"{cause} with {' and '.join(facts.published_layout)}, a layout that the converter misreads. "
            f"{_USE_ORIGINAL}"
        )
    return None


def _check_dtype(facts: ModelFacts, options: EngineOptions) -> str | None:
    if options.dtype == "float32" and (options.quantization or facts.published_quantization):
        return "A quantized model computes in 16 bits. Set spec.engine.dtype to float16 or bfloat16."
    return None


def _check_format(facts: ModelFacts, quantization: Quantization) -> str | None:
    architecture, known = facts.architecture, formats.formats_of(facts.architecture)
    if quantization.format and quantization.format not in known:
        return f"{FIELD}.format: {architecture} has no {quantization.format}. Use one of {', '.join(known)}."
    if quantization.kv_cache and architecture not in formats.CALIBRATED:
        return f"{FIELD}.kvCache: the KV cache of {architecture} cannot be calibrated. Remove the field."
    if quantization.format == "w4a8_awq" and quantization.group_size not in (None, 128):
        return f"{FIELD}.groupSize: w4a8_awq has kernels only for 128. Remove it, or use the format int4_awq."
    return None


def _check_exclusions(facts: ModelFacts, quantization: Quantization) -> str | None:
    if not quantization.exclude_layers:
        return None
    calibrated = formats.CALIBRATED.get(facts.architecture, ())
    if quantization.format not in calibrated:
        other = f", or set the format to one of {', '.join(calibrated)}" if calibrated else ""
        return f"{FIELD}.excludeLayers works only with a calibrated format. Remove it{other}."
    cause = layers.check_patterns(facts, quantization.exclude_layers)
    return cause and f"{FIELD}.excludeLayers: {cause}"


def _check_step_options(facts: ModelFacts, options: EngineOptions) -> str | None:
    """Either the converter runs or quantize.py does, and options of the other would be lost."""
    extra = options.extra_args
    if not formats.calibrates(facts, options):
        cause = "would have no effect, because nothing is calibrated. Remove it, or set a format that is"
        if options.quantization and options.quantization.calibration:
            return f"{FIELD}.calibration {cause}, such as fp8 or int4_awq."
        return f"spec.engine.extraArgs.quantize {cause}, in {FIELD}." if extra.quantize else None
    if extra.convert:
        return (
            "spec.engine.extraArgs.convert would have no effect, because quantize.py takes the "
            "converter's place in a calibrated build. Remove it."
        )
    length = extra_args.parse(extra.quantize, calibrate.EXTRA_FLAGS).get(calibrate.SAMPLE_LENGTH)
    if length and int(length) > facts.max_positions:
        return (
            f"spec.engine.extraArgs.quantize: {calibrate.SAMPLE_LENGTH} is {length}, but the model has "
            f"{facts.max_positions} positions. Lower it."
        )
    return None


def check_gpu(recipe: Recipe, capability: int) -> GpuMismatch | None:
    facts, options = recipe.facts, recipe.options
    where = f"compute capability {capability // 10}.{capability % 10}"
    published = formats.PUBLISHED.get(facts.published_quantization or "")
    if published and capability not in published.gpus:
        return GpuMismatch(
            f"TensorRT-LLM cannot build weights published as {facts.published_quantization} for {where}",
            f"Name {published.gpus.description} in spec.gpu.products. Or: {_USE_ORIGINAL}",
        )
    name = formats.weight_format(options)
    if name and capability not in formats.GPUS[name]:
        others = [
            other for other in formats.formats_of(facts.architecture) if capability in formats.GPUS[other]
        ]
        change = f"Set {FIELD}.format to one of {', '.join(others)}" if others else f"Remove {FIELD}.format"
        return GpuMismatch(
            f"TensorRT-LLM cannot build {name} for {where}",
            f"{change}, or name {formats.GPUS[name].description} in spec.gpu.products.",
        )
    if formats.kv_format(options) == "int8" and capability not in formats.INTEGER_GPUS:
        return GpuMismatch(
            f"TensorRT-LLM cannot build an int8 KV cache for {where}",
            f"Set {FIELD}.kvCache to fp8, or name {formats.INTEGER_GPUS.description} in spec.gpu.products.",
        )
    return None


def check_tensor(recipe: Recipe, expert_groups: int) -> str | None:
    facts, options, size = recipe.facts, recipe.options, recipe.tensor_parallel
    name = formats.weight_format(options) or facts.published_quantization
    # Their scales are not copied along with a head.
    if size > facts.kv_heads and (name == "int8_sq" or facts.published_quantization):
        return f"{name} cannot copy the model's {facts.kv_heads} key-value heads to more GPUs"
    # Expert parallelism gives each GPU fewer experts, and a wider part of each.
    feed_forward = (facts.expert_size or 0) * expert_groups if facts.experts else facts.intermediate_size
    multiple = _width_multiple(facts, options)
    for width in (facts.attention_heads * facts.head_size, feed_forward):
        if cause := _check_width(name, width, size, multiple):
            return cause
    if not formats.calibrates(facts, options):
        return None
    # Model Optimizer asks this of a layer's input too, although no GPU gets only a part of that.
    return _check_width(name, facts.hidden_size, size, 1 if name in formats.WEIGHT_ONLY else multiple)


def _width_multiple(facts: ModelFacts, options: EngineOptions) -> int:
    match formats.weight_format(options):
        case "int8_wo" | "int4_wo":
            return WEIGHT_ONLY_TILE
        case "int4_awq" | "w4a8_awq":
            return formats.group_size(options)
        case "nvfp4":
            return NVFP4_BLOCK
        case _:
            return facts.published_group_size or 1


def _check_width(name: str | None, width: int, size: int, multiple: int) -> str | None:
    if width % size:
        return f"a layer {width} wide does not divide by it"
    if width // size % multiple == 0:
        return None
    smaller = f" ({FIELD}.groupSize may be 64)" if name == "int4_awq" and width // size % 64 == 0 else ""
    return (
        f"it leaves each GPU a layer {width // size} wide, and {name} needs a multiple of {multiple}{smaller}"
    )


def check_pipeline(options: EngineOptions, size: int) -> str | None:
    # Model Optimizer writes one list of 16-bit layers, numbered within the last stage, for all stages.
    if size > 1 and options.quantization and options.quantization.exclude_layers:
        return f"{FIELD}.excludeLayers works only within one stage"
    return None
