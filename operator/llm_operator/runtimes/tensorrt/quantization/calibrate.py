"""Hugging Face folder + sample text -> calibrated checkpoint."""

from llm_operator.portable.launch import Step
from llm_operator.runtimes import extra_args
from llm_operator.runtimes.extra_args import COUNT, POSITIVE, Flags, as_argv
from llm_operator.runtimes.protocol import Recipe, Script, Workspace
from llm_operator.runtimes.tensorrt import image_scripts
from llm_operator.runtimes.tensorrt.quantization import formats

QUANTIZE = "/app/examples/quantization/quantize.py"
DEFAULT_SAMPLES = 512
# quantize.py's own.
DEFAULT_SAMPLE_LENGTH = 512

SAMPLE_LENGTH = "--calib_max_seq_length"
EXTRA_FLAGS: Flags = {"--batch_size": POSITIVE, SAMPLE_LENGTH: POSITIVE, "--seed": COUNT}


def script(recipe: Recipe, workspace: Workspace) -> Script:
    options, quantization = recipe.options, recipe.options.quantization
    assert quantization, "only a recipe that calibrates is quantized"
    samples = (quantization.calibration and quantization.calibration.samples) or DEFAULT_SAMPLES
    given = extra_args.parse(options.extra_args.quantize, EXTRA_FLAGS).get(SAMPLE_LENGTH)
    length, packed = (
        given or min(DEFAULT_SAMPLE_LENGTH, recipe.facts.max_positions),
        f"{workspace.root}/packed",
    )
    packer, files = image_scripts.shipped("pack_samples.py", workspace)
    pack = ["python3", packer, workspace.model, workspace.calibration, packed, str(samples), str(length)]
    flags: dict[str, object] = {
        "--model_dir": workspace.model,
        "--output_dir": workspace.checkpoint,
        "--dtype": options.dtype,
        "--qformat": quantization.format or "full_prec",
        "--tp_size": recipe.tensor_parallel,
        "--pp_size": recipe.pipeline_parallel,
        "--calib_dataset": packed,
        "--calib_size": samples,
    }
    if not given and length != DEFAULT_SAMPLE_LENGTH:
        flags[SAMPLE_LENGTH] = length
    if (quantization.format or "").endswith("_awq"):
        flags["--awq_block_size"] = formats.group_size(options)
    if quantization.kv_cache:
        flags["--kv_cache_dtype"] = quantization.kv_cache
    command = [QUANTIZE, *as_argv(flags), *options.extra_args.quantize]
    if quantization.exclude_layers or quantization.kv_cache:
        program, shipped = image_scripts.shipped("amend_quantization.py", workspace)
        files |= shipped
        command = [program, *(f"--exclude={pattern}" for pattern in quantization.exclude_layers), *command]
    steps = [Step("Packing the calibration text", pack), Step("quantize.py", ["python3", *command])]
    return Script(steps=steps, files=files, env={"HF_DATASETS_OFFLINE": "1"})
