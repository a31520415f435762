"""Hugging Face folder -> checkpoint -> engine."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.portable.launch import Step
from llm_operator.runtimes.extra_args import POSITIVE, Flags, as_argv, one_of
from llm_operator.runtimes.protocol import Recipe, Script, Workspace
from llm_operator.runtimes.tensorrt import encoder_decoder, image_scripts, lookahead, lora
from llm_operator.runtimes.tensorrt.families import BART, CONVERTERS
from llm_operator.runtimes.tensorrt.quantization import formats

# NVIDIA advises TensorRT's own matrix kernels for FP8, and its plugin for the rest.
_GEMM_PLUGINS: dict[str | None, str] = {"fp8": "disable", "nvfp4": "nvfp4"}

# PyTorch's default for a layer norm, which BART keeps. The converter would take 0.
BART_EPSILON = 1e-5

_TOGGLE = one_of("enable", "disable")
# None names a path, or changes what the plan and the server's settings rely on.
EXTRA_FLAGS: Flags = {
    "--multiple_profiles": _TOGGLE,
    "--opt_num_tokens": POSITIVE,
    "--reduce_fusion": _TOGGLE,
    "--user_buffer": one_of("disable"),
    "--use_fused_mlp": _TOGGLE,
    "--tokens_per_block": one_of("32", "64", "128"),
    "--weight_sparsity": None,
    "--profiling_verbosity": one_of("layer_names_only", "detailed", "none"),
    "--monitor_memory": None,
    "--log_level": one_of("error", "warning", "info", "verbose"),
}


def version(facts: ModelFacts, options: EngineOptions) -> int:
    """Version 2 packs the calibration text, and gives BART its epsilon. Other engines keep their keys."""
    return 2 if CONVERTERS.get(facts.architecture) is BART or formats.calibrates(facts, options) else 1


def script(recipe: Recipe, workspace: Workspace) -> Script:
    if formats.calibrates(recipe.facts, recipe.options):
        return Script(steps=_compilations(recipe, workspace.checkpoint, workspace.engine))
    if CONVERTERS[recipe.facts.architecture] is BART:
        # The converter reads these. transformers ignores them, so a model may lack them or have them wrong.
        amended, is_mbart = f"{workspace.root}/amended", recipe.facts.architecture.startswith("MBart")
        settings = {"normalize_before": is_mbart, "layer_norm_epsilon": BART_EPSILON}
        amend, files = image_scripts.amending(workspace.model, amended, settings, workspace)
        return Script(steps=[amend, *_convert_and_compile(recipe, amended, workspace)], files=files)
    return Script(steps=_convert_and_compile(recipe, workspace.model, workspace))


def _convert_and_compile(recipe: Recipe, model: str, workspace: Workspace) -> list[Step]:
    checkpoint = f"{workspace.root}/checkpoint"
    convert = Step("convert_checkpoint.py", _convert(recipe, model, checkpoint))
    return [convert, *_compilations(recipe, checkpoint, workspace.engine)]


def _convert(recipe: Recipe, model: str, checkpoint: str) -> list[str]:
    converter, options = CONVERTERS[recipe.facts.architecture], recipe.options
    command = ["python3", converter.path, *converter.fixed_flags]
    command += [converter.model_flag, model, converter.output_flag, checkpoint]
    command += ["--dtype", options.dtype, converter.tensor_flag, str(recipe.tensor_parallel)]
    if converter.pipeline_flag:
        command += [converter.pipeline_flag, str(recipe.pipeline_parallel)]
    if name := formats.weight_format(options):
        command += ["--use_weight_only", "--weight_only_precision", formats.WEIGHT_ONLY[name]]
    return command + options.extra_args.convert


def _compilations(recipe: Recipe, checkpoint: str, engine: str) -> list[Step]:
    if not recipe.facts.encoder_layers:
        return [_compile("trtllm-build", recipe, checkpoint, engine, _decoder_only_flags(recipe))]
    return [
        _compile(f"trtllm-build of the {half}", recipe, f"{checkpoint}/{half}", f"{engine}/{half}", flags)
        for half, flags in encoder_decoder.build_flags(recipe).items()
    ]


def _compile(name: str, recipe: Recipe, checkpoint: str, engine: str, further: dict[str, object]) -> Step:
    options = recipe.options
    flags: dict[str, object] = {
        "--checkpoint_dir": checkpoint,
        "--output_dir": engine,
        # One worker builds the ranks in turn, so one GPU is enough for any split.
        "--workers": 1,
        "--max_batch_size": options.max_batch_size,
        "--max_seq_len": options.max_seq_len,
        "--max_num_tokens": options.max_num_tokens,
        "--max_beam_width": options.max_beam_width,
    }
    arguments = [*as_argv(flags | further), *lora.build_arguments(options.lora), *options.extra_args.build]
    return Step(name, ["trtllm-build", *arguments])


def _decoder_only_flags(recipe: Recipe) -> dict[str, object]:
    options = recipe.options
    flags: dict[str, object] = {
        "--gemm_plugin": _GEMM_PLUGINS.get(formats.weight_format(options), "auto"),
        "--kv_cache_type": "paged",
        **{f"--{flag}": "enable" for flag in options.build_flags},
    }
    if options.speculative:
        flags |= lookahead.build_flags(options.speculative)
    if formats.has_paged_attention(recipe.facts, options):
        flags["--use_paged_context_fmha"] = "enable"
    elif formats.has_fused_attention(options):
        # Once the first is off, trtllm-build no longer checks that the second suits the KV cache.
        flags |= {"--use_paged_context_fmha": "disable", "--use_fp8_context_fmha": "disable"}
    else:
        # Only without the fused kernels does max_input_len count, and its default is 1024.
        flags |= {"--context_fmha": "disable", "--max_input_len": options.max_seq_len - 1}
    return flags
