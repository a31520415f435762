"""What would fail in a build or a server, found before a GPU is taken."""

from dataclasses import replace

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.api.serving import Serving
from llm_operator.runtimes import extra_args, model_checks, rope, triton
from llm_operator.runtimes.parallelism import MAX_RANKS_PER_NODE, check_size
from llm_operator.runtimes.protocol import GpuMismatch, Objection, Recipe
from llm_operator.runtimes.tensorrt import building, encoder_decoder, families, lookahead, lora, offload
from llm_operator.runtimes.tensorrt.families import CONVERTERS, EXPERT_PARALLEL, NEEDS_REMOTE_CODE
from llm_operator.runtimes.tensorrt.flag_equivalents import EQUIVALENTS
from llm_operator.runtimes.tensorrt.quantization import calibrate, checks, formats

AMPERE = 80


def check_model(facts: ModelFacts, options: EngineOptions, serving: Serving) -> Objection | None:
    return (
        _check_architecture(facts)
        or model_checks.check_contents(facts)
        or _check_flags(facts, options)
        or lookahead.check(facts, options, serving)
        or _check_weights(facts, options)
        or model_checks.check_unknown_size(facts)
        or _check_attention_features(facts, options, serving)
        or offload.check(facts, options, serving)
        or _check_rope(facts, options)
        or _check_expert_groups(facts, options)
        or _check_profiles(options)
        or triton.check_arguments(serving)
    )


def check_split(recipe: Recipe) -> Objection | None:
    tensor, pipeline = recipe.tensor_parallel, recipe.pipeline_parallel
    return (
        check_size(
            "tensorParallel", tensor, lambda size: _check_tensor(replace(recipe, tensor_parallel=size))
        )
        or check_size("pipelineParallel", pipeline, lambda size: _check_pipeline(recipe, size))
        or _check_rank_count(recipe)
    )


def check_gpu(recipe: Recipe, compute_capability: int) -> GpuMismatch | None:
    version = f"{compute_capability // 10}.{compute_capability % 10}"
    if compute_capability < AMPERE:
        return GpuMismatch(
            f"TensorRT-LLM needs compute capability 8.0 (Ampere) or later, not {version}",
            "Name a newer GPU in spec.gpu.products.",
        )
    return checks.check_gpu(recipe, compute_capability) or lookahead.check_gpu(recipe, compute_capability)


def _unsupported(message: str) -> Objection:
    return Objection("UnsupportedOption", message)


def _check_architecture(facts: ModelFacts) -> Objection | None:
    if facts.architecture in CONVERTERS:
        return None
    cause = (
        f"{facts.architecture} loads only with Python code from the model's repository, which is never run."
        if facts.architecture in NEEDS_REMOTE_CODE
        else f"The tensorrt backend does not build {facts.architecture}."
    )
    fix = f"Point spec.model.uri at one of: {', '.join(CONVERTERS)}."
    return Objection("UnsupportedArchitecture", f"{cause} {fix}")


def _check_flags(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    extra = options.extra_args
    for name, given, flags in (
        ("convert", extra.convert, CONVERTERS[facts.architecture].extra_flags),
        ("quantize", extra.quantize, calibrate.EXTRA_FLAGS),
        ("build", extra.build, building.EXTRA_FLAGS),
    ):
        if objection := extra_args.check(f"spec.engine.extraArgs.{name}", given, flags, EQUIVALENTS):
            return objection
    return None


def _check_weights(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    cause = (
        encoder_decoder.check_options(facts, options)
        or checks.check_options(facts, options)
        or lora.check_options(facts, options)
    )
    return _unsupported(cause) if cause else None


def _check_attention_features(
    facts: ModelFacts, options: EngineOptions, serving: Serving
) -> Objection | None:
    if (obstacle := formats.check_paged_attention(facts, options)) is None:
        return None
    cause, remedy = obstacle
    # Left out, these two are switched off instead.
    for name, field in (("prefix_cache", "prefixCache"), ("chunked_prefill", "chunkedPrefill")):
        if name in serving.model_fields_set and getattr(serving, name):
            return _unsupported(
                f"spec.serving.{field} needs attention kernels that take no {cause}. Remove it, or {remedy}."
            )
    return None


def _check_rope(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    """A converter drops a scaling that it does not know, and the engine then writes nonsense."""
    if facts.rope_scaling not in families.rope_scalings(facts):
        scaling = f"{facts.rope_scaling} RoPE scaling" if facts.rope_scaling else "unscaled RoPE"
        return _unsupported(
            f"The tensorrt backend's converter cannot apply {scaling} to this {facts.architecture}. "
            "Set spec.backend to vllm."
        )
    cause = rope.check_yarn("tensorrt", facts, options)
    return _unsupported(cause) if cause else None


def _check_expert_groups(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    field = "spec.engine.extraArgs.convert"
    groups = _expert_groups(facts, options)
    if groups > 1 and (not facts.experts or facts.experts % groups):
        return _unsupported(f"{field}: {EXPERT_PARALLEL} must divide the model's {facts.experts} experts.")
    return None


def _check_profiles(options: EngineOptions) -> Objection | None:
    field = "spec.engine.extraArgs.build"
    given = extra_args.parse(options.extra_args.build, building.EXTRA_FLAGS)
    if given.get("--multiple_profiles") == "enable" and "--opt_num_tokens" in given:
        return _unsupported(f"{field}: --multiple_profiles enable excludes --opt_num_tokens. Remove one.")
    return None


def _expert_groups(facts: ModelFacts, options: EngineOptions) -> int:
    given = extra_args.parse(options.extra_args.convert, CONVERTERS[facts.architecture].extra_flags)
    return int(given.get(EXPERT_PARALLEL) or 1)


def _check_tensor(recipe: Recipe) -> str | None:
    facts, size = recipe.facts, recipe.tensor_parallel
    if facts.attention_heads % size:
        return f"the model's {facts.attention_heads} attention heads do not divide by it"
    copies = CONVERTERS[facts.architecture].copies_kv_heads
    copied = size % facts.kv_heads == 0 and (
        copies == "all" or (copies, facts.kv_heads) == ("multi-query", 1)
    )
    if facts.kv_heads % size and not copied:
        return f"the model's {facts.kv_heads} key-value heads cannot be shared out evenly"
    if facts.intermediate_size % size:
        return f"the model's feed-forward width of {facts.intermediate_size} does not divide by it"
    groups = _expert_groups(facts, recipe.options)
    if size % groups:
        return f"it must be a multiple of {EXPERT_PARALLEL}, which is {groups}"
    return (
        checks.check_tensor(recipe, groups)
        or lora.check_tensor(recipe)
        or encoder_decoder.check_tensor(recipe)
    )


def _check_pipeline(recipe: Recipe, size: int) -> str | None:
    facts = recipe.facts
    if size > 1 and facts.encoder_layers:
        return "Triton runs an encoder-decoder model in one stage only"
    if size % recipe.nodes:
        return f"each of the {recipe.nodes} nodes must hold the same number of whole stages"
    if size > 1 and CONVERTERS[facts.architecture].pipeline_flag is None:
        return f"the converter of {facts.architecture} has no pipeline parallelism"
    if facts.layers % size:
        return f"the model's {facts.layers} layers do not divide by it"
    return checks.check_pipeline(recipe.options, size) or lookahead.check_pipeline(recipe.options, size)


def _check_rank_count(recipe: Recipe) -> Objection | None:
    """The converters write gpus_per_node: 8, so a node's ninth rank would share the first one's GPU."""
    if recipe.ranks <= MAX_RANKS_PER_NODE * recipe.nodes:
        return None
    return Objection(
        "InvalidSplit",
        f"spec.gpu.tensorParallel times spec.gpu.pipelineParallel is {recipe.ranks}, but one replica "
        f"takes at most {MAX_RANKS_PER_NODE} GPUs of each node. Lower either.",
    )
