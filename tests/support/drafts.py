"""EAGLE 3 heads for Llama 3.1 8B in both layouts, and for any other Llama."""

import json

from llm_operator.models.drafts import read_draft
from tests.support.models import write_sparse_weights

LAYER = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 1,
    "max_position_embeddings": 2048,
    "vocab_size": 128256,
}
PLAIN = LAYER | {"architectures": ["LlamaForCausalLM"], "draft_vocab_size": 32000, "torch_dtype": "float16"}
SPECULATORS = {
    "architectures": ["Eagle3Speculator"],
    "auto_map": {"": "eagle3.Eagle3SpeculatorConfig"},
    "draft_vocab_size": 32000,
    "norm_before_residual": True,
    "speculators_config": {
        "algorithm": "eagle3",
        "proposal_methods": [{"proposal_type": "greedy", "speculative_tokens": 3}],
        "verifier": {"architectures": ["LlamaForCausalLM"], "name_or_path": "org/model"},
    },
    "speculators_model_type": "eagle3",
    "target_hidden_size": None,
    "transformer_layer_config": LAYER,
}


def eagle3(uri="hf://org/head", **source):
    """The value of engine.speculative."""
    return {"method": "eagle3", "model": {"uri": uri, **source}}


def head_facts(config=PLAIN, content="d" * 40, **changes):
    return read_draft(content, config | changes, None)


def head_shapes(config=PLAIN):
    """It has no embedding of its own."""
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "self_attn.q_proj": (hidden, 2 * hidden),
        "self_attn.k_proj": (keys, 2 * hidden),
        "self_attn.v_proj": (keys, 2 * hidden),
        "self_attn.o_proj": (hidden, hidden),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
        **dict.fromkeys(("hidden_norm", "input_layernorm", "post_attention_layernorm"), (hidden,)),
    }
    rest = {"fc": (hidden, 3 * hidden), "norm": (hidden,), "lm_head": (config["draft_vocab_size"], hidden)}
    shapes = {f"midlayer.{name}": shape for name, shape in layer.items()} | rest
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def write_head(folder, config=PLAIN):
    """Its weights are a sparse file."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    described = {name: ("F16", shape) for name, shape in head_shapes(config).items()}
    write_sparse_weights(folder / "model.safetensors", described)
    return folder
