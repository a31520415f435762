"""Models with published shapes and sparse weight files, which take almost no disk."""

import json
import math
import shutil
import struct
from pathlib import Path

from llm_operator.models.parameters.safetensors_header import Tensor

CONFIGS = Path(__file__).resolve().parents[1] / "fixtures" / "configs"
NAMES = sorted(path.stem for path in CONFIGS.glob("*.json"))
SHARD_BYTES = 5 * 10**9
DTYPES = {"float32": ("F32", 4), "float16": ("F16", 2), "bfloat16": ("BF16", 2)}
WIDTHS = {"F32": 4, "I32": 4, "F16": 2, "BF16": 2, "F8_E4M3": 1, "U8": 1}
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


def config(name):
    """Also finds those in more/, which are there for their sizes: no backend need build them."""
    folder = CONFIGS if name in NAMES else CONFIGS / "more"
    return json.loads((folder / f"{name}.json").read_text())


# A family that no release knows.
UNKNOWN = config("llama-3.1-8b") | {"architectures": ["FutureForCausalLM"], "model_type": "future"}


def tensor_shapes(name):
    """Tensor name -> shape, as Hugging Face saves the model."""
    model = config(name)
    if model["model_type"] == "gpt2":
        return _gpt2_shapes(model)
    embedding = [model["vocab_size"], model["hidden_size"]]
    shapes = {"model.embed_tokens.weight": embedding}
    layer = _attention_shapes(model) | _mlp_shapes(model) | _norm_shapes(model)
    last = {"model.norm.weight": [model["hidden_size"]]}
    if model["model_type"] == "starcoder2":
        layer, last = _with_biases(layer), _with_biases(last)
    for index in range(model["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{tensor}": shape for tensor, shape in layer.items()}
    return shapes | last | ({} if model["tie_word_embeddings"] else {"lm_head.weight": embedding})


def described(name, dtype="BF16"):
    """Tensor name -> type and shape."""
    return {tensor: (dtype, shape) for tensor, shape in tensor_shapes(name).items()}


def tensors(described):
    return {
        name: Tensor(dtype, tuple(shape), math.prod(shape) * WIDTHS[dtype])
        for name, (dtype, shape) in described.items()
    }


def write_sparse_weights(path, described):
    header, end = {}, 0
    for name, (dtype, shape, size) in tensors(described).items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    _write_sparse_shard(path, header)


def parameter_count(name):
    return sum(math.prod(shape) for shape in tensor_shapes(name).values())


def write_sparse_model(folder, name, tokenizer_folder):
    """The tokenizer is borrowed from a small model, so its special token ids replace the config's."""
    folder, tokenizer_folder = Path(folder), Path(tokenizer_folder)
    folder.mkdir(parents=True, exist_ok=True)
    lender = json.loads((tokenizer_folder / "config.json").read_text())
    special = {key: lender[key] for key in ("bos_token_id", "eos_token_id")}
    model = config(name) | special
    (folder / "config.json").write_text(json.dumps(model, indent=2))
    (folder / "generation_config.json").write_text(json.dumps(special))
    for file in TOKENIZER_FILES:
        shutil.copyfile(tokenizer_folder / file, folder / file)

    dtype, width = DTYPES[model.get("torch_dtype", "float32")]
    shards, end = [{}], 0
    for tensor, shape in tensor_shapes(name).items():
        size = math.prod(shape) * width
        if end and end + size > SHARD_BYTES:
            shards.append({})
            end = 0
        shards[-1][tensor] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    weight_map = {}
    for number, tensors in enumerate(shards, 1):
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        _write_sparse_shard(folder / file, tensors)
        weight_map |= dict.fromkeys(tensors, file)
    index = {"metadata": {"total_size": parameter_count(name) * width}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def _write_sparse_shard(path, tensors):
    header = json.dumps({"__metadata__": {"format": "pt"}, **tensors}).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + max(tensor["data_offsets"][1] for tensor in tensors.values()))


def _attention_shapes(model):
    hidden, kind = model["hidden_size"], model["model_type"]
    head = model.get("head_dim", hidden // model["num_attention_heads"])
    query, key = head * model["num_attention_heads"], head * model["num_key_value_heads"]
    rows = {"qkv": query + 2 * key} if kind == "phi3" else {"q": query, "k": key, "v": key}
    shapes = {f"self_attn.{part}_proj.weight": [size, hidden] for part, size in rows.items()}
    if kind == "qwen2":
        shapes = _with_biases(shapes)
    if kind == "qwen3_moe":
        shapes |= {"self_attn.q_norm.weight": [head], "self_attn.k_norm.weight": [head]}
    return shapes | {"self_attn.o_proj.weight": [hidden, query]}


def _mlp_shapes(model):
    hidden, kind = model["hidden_size"], model["model_type"]
    inner = model.get("moe_intermediate_size", model["intermediate_size"])
    up, down = [inner, hidden], [hidden, inner]
    block, parts = {
        "mixtral": ("block_sparse_moe", {"w1": up, "w2": down, "w3": up}),
        "phi3": ("mlp", {"gate_up_proj": [2 * inner, hidden], "down_proj": down}),
        "starcoder2": ("mlp", {"c_fc": up, "c_proj": down}),
    }.get(kind, ("mlp", {"gate_proj": up, "up_proj": up, "down_proj": down}))
    if experts := model.get("num_local_experts", model.get("num_experts")):
        each = {f"experts.{n}.{part}": shape for n in range(experts) for part, shape in parts.items()}
        parts = each | {"gate": [experts, hidden]}
    return {f"{block}.{part}.weight": shape for part, shape in parts.items()}


def _norm_shapes(model):
    norms = ["input", "post_attention"]
    if model["model_type"] == "gemma2":
        norms += ["pre_feedforward", "post_feedforward"]
    return {f"{norm}_layernorm.weight": [model["hidden_size"]] for norm in norms}


def _gpt2_shapes(model):
    hidden = model["n_embd"]
    layer = {
        "ln_1.weight": [hidden],
        "attn.c_attn.weight": [hidden, 3 * hidden],
        "attn.c_proj.weight": [hidden, hidden],
        "ln_2.weight": [hidden],
        "mlp.c_fc.weight": [hidden, 4 * hidden],
        "mlp.c_proj.weight": [4 * hidden, hidden],
    }
    shapes = {"wte.weight": [model["vocab_size"], hidden], "wpe.weight": [model["n_positions"], hidden]}
    for index in range(model["n_layer"]):
        shapes |= {f"h.{index}.{tensor}": shape for tensor, shape in _with_biases(layer, axis=-1).items()}
    return shapes | _with_biases({"ln_f.weight": [hidden]})


def _with_biases(shapes, axis=0):
    return shapes | {name.replace(".weight", ".bias"): [shape[axis]] for name, shape in shapes.items()}
