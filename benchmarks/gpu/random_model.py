"""Writes a Llama's shape with random weights, and a tokenizer with one word for each token id."""

import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers

# The ids below this are words.
WORDS = 128_000
BEGIN, START_HEADER, END_HEADER, END = "<|begin|>", "<|header|>", "<|/header|>", "<|end|>"
SPECIAL = {WORDS: BEGIN, WORDS + 6: START_HEADER, WORDS + 7: END_HEADER, WORDS + 9: END}
TEMPLATE = (
    f"{BEGIN}{{% for message in messages %}}{START_HEADER}{{{{ message.role }}}}{END_HEADER}"
    f"{{{{ message.content }}}}{END}{{% endfor %}}{START_HEADER}assistant{END_HEADER}"
)
# What the template adds to one message.
TEMPLATE_TOKENS = 8


def word(token):
    return f"t{token}"


def _shapes(config):
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {"input_layernorm": [hidden], "post_attention_layernorm": [hidden]}
    layer |= {f"self_attn.{name}_proj": [hidden, hidden] for name in "qo"}
    layer |= {f"self_attn.{name}_proj": [keys, hidden] for name in "kv"}
    layer |= {f"mlp.{name}_proj": [inner, hidden] for name in ("gate", "up")}
    layer["mlp.down_proj"] = [hidden, inner]
    table = [config["vocab_size"], hidden]
    yield {"model.embed_tokens": table, "lm_head": table, "model.norm": [hidden]}
    for number in range(config["num_hidden_layers"]):
        yield {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}


def _write_weights(folder, config):
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    kind, files = {"dtype": torch.bfloat16, "device": "cuda" if torch.cuda.is_available() else "cpu"}, {}
    for number, shapes in enumerate(_shapes(config)):
        tensors = {
            f"{name}.weight": torch.randn(shape, **kind) * 0.02 if shape[1:] else torch.ones(shape, **kind)
            for name, shape in shapes.items()
        }
        save_file(tensors, folder / (file := f"model-{number:05}.safetensors"), {"format": "pt"})
        files |= dict.fromkeys(tensors, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))


def _write_tokenizer(folder, size):
    vocabulary = {SPECIAL.get(token) or word(token): token for token in range(size)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=word(0)))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens([AddedToken(text, special=True) for text in SPECIAL.values()])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": BEGIN, "eos_token": END}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | {"chat_template": TEMPLATE}))


def write(folder, config):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    _write_tokenizer(folder, config["vocab_size"])
    # A process of its own, so that no CUDA context stays on the GPU.
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        process.submit(_write_weights, folder, config).result()
    return folder
