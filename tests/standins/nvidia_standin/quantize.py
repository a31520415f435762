"""quantize.py. It reads the real config, headers and samples, and writes no weights."""

import copy
import json
from pathlib import Path

from tokenizers import Tokenizer

from . import convert, machine, optimizer
from .flags import parser_for
from .machine import Refusal

ALGORITHMS = {
    "full_prec": (None, 2),
    "int8_wo": ("W8A16", 1),
    "int4_wo": ("W4A16", 0.5),
    "fp8": ("FP8", 1),
    "int8_sq": ("W8A8_SQ_PER_CHANNEL", 1),
    "int4_awq": ("W4A16_AWQ", 0.5),
    "w4a8_awq": ("W4A8_AWQ", 0.5),
    "nvfp4": ("NVFP4", 0.5),
}
UNCALIBRATED = ("full_prec", "int8_wo", "int4_wo")
UNMODELLED = ("nemo_ckpt_path", "medusa_model_dir", "autoq_format", "auto_quantize_bits", "quantize_lm_head")
# As in the real one, INT8 names quantizers that are not exported.
KV_CACHE = {
    None: {},
    "fp8": {"*[kv]_bmm_quantizer": {"num_bits": (4, 3), "enable": True}},
    "int8": {"*.[kv]_proj.output_quantizer": {"num_bits": 8, "enable": True}},
}


def main():
    args = parser_for("quantize").parse_args()
    _check_flags(args)
    gpus = machine.require_gpus()
    machine.obey_faults("quantize")
    folder = Path(args.model_dir)
    config = convert.read_config(folder)
    if not any(config["model_type"] in types for types in convert.MODEL_TYPES.values()):
        raise Refusal(
            f"ValueError: {config['model_type']}, but Transformers does not recognize this architecture"
        )
    if "quantization_config" in config:
        raise Refusal("ImportError: loading a quantized model needs a library that the image lacks")
    tensors = convert.read_tensors(folder)
    # The real one moves what does not fit to the host, and takes hours.
    size = sum(entry["data_offsets"][1] - entry["data_offsets"][0] for entry in tensors.values())
    if size > gpus["count"] * gpus["memoryMiB"] << 20:
        raise Refusal("torch.OutOfMemoryError: CUDA out of memory.")
    model = optimizer.Model(tensors)
    if args.qformat not in UNCALIBRATED or args.kv_cache_dtype:
        if config["model_type"] == "qwen2_moe":
            raise Refusal("AssertionError in register_attention_for_kv_quant")
        _calibrate(model, args)

    checkpoint = convert.checkpoint_config(config, vars(args))
    _check_split(checkpoint, args)
    algorithm, width = ALGORITHMS[args.qformat]
    layers = model.exported_layers()
    kept = [name for name, quantized in layers.items() if not quantized]
    checkpoint["quantization"] = {"quant_algo": algorithm, "kv_cache_quant_algo": model.kv_cache()}
    if args.qformat not in UNCALIBRATED:
        checkpoint["quantization"] |= {
            "exclude_modules": ["lm_head", *kept],
            "group_size": args.awq_block_size,
        }
    header = {f"{name}.weight": {"dtype": "BF16" if name in kept else "I8"} for name in layers}
    convert.write_checkpoint(
        Path(args.output_dir), checkpoint, convert.count_parameters(folder) * width, header
    )
    print(f"Quantized model exported to {args.output_dir}")


def _check_flags(args):
    if not args.model_dir:
        raise Refusal("ValueError: One of source checkpoint (model_dir, nemo_ckpt_path) must be specified")
    if given := [name for name in UNMODELLED if getattr(args, name)]:
        raise Refusal(f"stand-in: --{given[0]} is not modelled")
    if args.qformat not in ALGORITHMS:
        raise Refusal(f"stand-in: {args.qformat} is not modelled")
    if trap := [word for word in ("mpt", "vila") if word in args.model_dir]:
        raise Refusal(f"OSError: {trap[0]} in the path chose a loader for another model")


def _calibrate(model, args):
    # Imported late and by its real name, as the real one does, so that a caller may replace its function.
    import modelopt.torch.quantization as mtq

    samples = _read_dataset(args.calib_dataset)[
        : min(args.calib_size, 32) if "awq" in args.qformat else args.calib_size
    ]
    recipe = copy.deepcopy(optimizer.UNQUANTIZED if args.qformat in UNCALIBRATED else optimizer.QUANTIZED)
    recipe["quant_cfg"] |= KV_CACHE[args.kv_cache_dtype]
    # The real one pads every row to the longest.
    tokenizer = Tokenizer.from_file(f"{args.model_dir}/tokenizer.json")
    sizes = [min(len(tokenizer.encode(row)), args.calib_max_seq_length) for row in samples]
    padding = max(sizes) * len(sizes) - sum(sizes)
    seen = f"stand-in: calibrated on {len(sizes)} rows of {max(sizes)} tokens, {padding} of them padding"
    mtq.quantize(model, recipe, forward_loop=lambda: print(seen))


def _read_dataset(name):
    if name == "pileval" or any(
        word in name.lower() for word in ("cnn_dailymail", "scienceqa", "science_qa")
    ):
        raise Refusal(f"ConnectionError: Couldn't reach {name} on the Hub (OfflineModeIsEnabled)")
    if not Path(name).is_dir():
        raise Refusal(f"NotImplementedError: Unsupported dataset name or local repo directory: {name}.")
    if not (Path(name) / "train.jsonl").is_file():
        raise Refusal(f"EmptyDatasetError: The directory at {name} doesn't contain any data files")
    rows = [json.loads(line) for line in (Path(name) / "train.jsonl").read_bytes().splitlines()]
    if not rows or not all(isinstance(row, dict) and isinstance(row.get("text"), str) for row in rows):
        raise Refusal("KeyError: Column text not in the dataset.")
    return [row["text"] for row in rows]


def _check_split(checkpoint, args):
    convert.check_split("llama", checkpoint)
    if checkpoint["num_hidden_layers"] % args.pp_size:
        raise Refusal("AssertionError: the layers do not divide by pp_size")
    if args.qformat == "int8_sq" and args.tp_size > checkpoint["num_key_value_heads"]:
        raise Refusal("NotImplementedError: Duplicating KV heads per-channel scales is not supported")
    for width in (checkpoint["hidden_size"], checkpoint["intermediate_size"]):
        if "awq" in args.qformat and width // args.tp_size % args.awq_block_size:
            raise Refusal(
                f"NotImplementedError: Weight shape {width} of each TP tp={args.tp_size} "
                f"is not divisible for block size {args.awq_block_size} for block quantization."
            )
