"""Runs beside one release of transformers: `probe.py FUNCTION` calls it with each list of arguments on stdin."""

import json
import sys

import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoTokenizer

TEXTS = ["the cat sat", " on the  mat,\n12 345!", "<|turn|>the cat<|end|> sat<|image|>", "naïve 猫", ""]
SPECIAL = ["<unk>", "<s>", "</s>", "<pad>"]


def save_config(folder, model_type, settings):
    AutoConfig.for_model(model_type, **settings).save_pretrained(folder)


def save_config_again(source, folder):
    AutoConfig.from_pretrained(source).save_pretrained(folder)


def read_config(folder):
    config = AutoConfig.from_pretrained(folder)
    return config.to_dict() | {"text_is_tied": getattr(config.get_text_config(), "tie_word_embeddings", None)}


def read_config_in_effect(folder, load=AutoConfig.from_pretrained):
    config = load(folder, trust_remote_code=False).to_dict()
    # Models go by `rope_parameters`. Beside that, a class may leave its default under the old name.
    if "partial_rotary_factor" in (config.get("rope_parameters") or {}):
        config.pop("partial_rotary_factor", None)
    return config


def read_config_as_vllm(folder):
    from vllm.transformers_utils.config import get_config

    return read_config_in_effect(folder, get_config)


def trained(byte_level, prefix_space=False):
    tokenizer = Tokenizer(models.BPE())
    if byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
        tokenizer.decoder = decoders.ByteLevel()
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.BpeTrainer(
        special_tokens=SPECIAL + ([] if byte_level else [f"<0x{byte:02X}>" for byte in range(256)]),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if byte_level else [],
        show_progress=False,
    )
    tokenizer.train_from_iterator(["the cat sat on the mat, 12 345!"], trainer)
    return tokenizer


def save_tokenizer(folder, class_name, options):
    options = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"} | options
    byte_level = class_name not in ("LlamaTokenizer", "GemmaTokenizer", "T5Tokenizer", "MBart50Tokenizer")
    backend = trained(byte_level, options.pop("spaced_backend", False))
    model = json.loads(backend.to_str())["model"]
    if class_name == "TokenizersBackend":
        template = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
        backend.post_processor = processors.Sequence([processors.ByteLevel(), template])
        options["tokenizer_object"] = backend
    elif class_name in ("T5Tokenizer", "MBart50Tokenizer"):
        options["vocab"] = [(piece, -1.0) for piece in model["vocab"]]
    else:
        options |= {"vocab": model["vocab"], "merges": [tuple(pair) for pair in model["merges"]]}
    getattr(transformers, class_name)(**options).save_pretrained(folder)


def read_tokenizer(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = {text: tokenizer(text)["input_ids"] for text in TEXTS}
    found = {
        "ids": ids,
        "decoded": [tokenizer.decode(each, skip_special_tokens=True) for each in ids.values()],
        "named": [tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id],
        "image_token": getattr(tokenizer, "image_token", None),
    }
    return found | {"templates": tokenizer.chat_template}


def chat_ids(folder, messages):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]


def attempt(function, arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return {"error": repr(error)}


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    answers = [attempt(globals()[sys.argv[1]], arguments) for arguments in json.load(sys.stdin)]
    print(json.dumps(answers, default=str))
