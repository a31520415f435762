"""A small tokenizer in Llama 2's manner: it adds a BOS, marks spaces, and falls back on bytes."""

import json

from tokenizers import Tokenizer, decoders, models, normalizers, processors

from llm_operator.portable import store
from llm_operator.runtimes.protocol import TOKENIZER_FOLDER

SPECIAL = ["<unk>", "<s>", "</s>", "<|end|>", "<|turn|>"]
_, BOS, EOS, END, TURN = range(len(SPECIAL))
PLAIN_TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


def small_tokenizer(words=()):
    merges = [("▁", "a"), ("▁", "b"), ("▁a", "b")]
    tokens = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁ab", *map("".join, merges), *words]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", BOS)])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    return tokenizer


def prompt_text(generation):
    """Without the beginning-of-text token."""
    text = small_tokenizer().decode(generation.prompt_ids, skip_special_tokens=False)
    return text.removeprefix("<s> ")


def write_tokenizer(folder, template=PLAIN_TEMPLATE, words=(), **files):
    """`words` are further tokens. Other keywords are JSON files, such as `config={...}` for config.json."""
    tokenizer = small_tokenizer(words)
    tokenizer.enable_truncation(16)  # as some are published
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": template}
    for name, content in ({"tokenizer_config": settings} | files).items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def write_entry(entry, template=PLAIN_TEMPLATE, **files):
    """A stored engine that holds only the tokenizer."""
    with store.writer_folder(entry) as folder:
        write_tokenizer(folder / TOKENIZER_FOLDER, template, **files)
        store.commit(folder, {}, [], checksums=False)
    return entry
