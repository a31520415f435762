"""enc_dec/convert_checkpoint.py. Like the real one, it accepts --use_weight_only and does nothing with it."""

from pathlib import Path

from . import convert
from .flags import parser_for
from .machine import Refusal

MODEL_TYPES = {"t5": {"t5", "mt5"}, "bart": {"bart", "mbart"}}


def main():
    args = vars(parser_for("convert_enc_dec").parse_args())
    folder = Path(args["model_dir"])
    model, is_t5 = convert.read_config(folder), args["model_type"] == "t5"
    if model["model_type"] not in MODEL_TYPES.get(args["model_type"], ()):
        raise Refusal(f"AttributeError: --model_type {args['model_type']} does not fit {model['model_type']}")
    if not is_t5 and "normalize_before" not in model:
        raise Refusal("configparser.NoOptionError: No option 'normalize_before' in section: 'encoder'")
    if not is_t5 and model["normalize_before"] != (model["model_type"] == "mbart"):
        raise Refusal("stand-in: the real script would put the layer norms in the wrong place")
    if not is_t5 and model.get("layer_norm_epsilon") != 1e-5:
        raise Refusal(
            "stand-in: the real script would give the layer norms another epsilon than transformers"
        )
    if is_t5 and model["vocab_size"] % args["tp_size"]:
        raise Refusal("ValueError: array split does not result in an equal division")
    weight_bytes = convert.count_parameters(folder) * (4 if args["dtype"] == "float32" else 2)
    for half in ("encoder", "decoder"):
        shape = {
            "architectures": [f"{half.title()}Model"],
            "vocab_size": model["vocab_size"],
            "hidden_size": model["d_model"],
            "head_dim": model.get("d_kv"),
            "intermediate_size": model["d_ff" if is_t5 else f"{half}_ffn_dim"],
            "num_hidden_layers": model["num_layers" if is_t5 else f"{half}_layers"],
            "num_attention_heads": model["num_heads" if is_t5 else f"{half}_attention_heads"],
            "max_position_embeddings": model.get("max_position_embeddings", 512),
        }
        checkpoint = convert.checkpoint_config(shape, args) | {"relative_attention": is_t5}
        convert.check_split("enc_dec", checkpoint)
        convert.write_checkpoint(Path(args["output_dir"], half), checkpoint, weight_bytes / 2)
