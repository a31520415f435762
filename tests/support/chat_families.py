"""Small tokenizers and templates, each in the manner of a family of chat models."""

import json
from collections.abc import Callable
from typing import NamedTuple

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers

CALLS = (
    "{% for c in m.tool_calls or [] %}<tool_call>\n"
    '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}'
    "</tool_call>{{ c.id }}{% endfor %}"
)
CHATML = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson(ensure_ascii=true) }}{{ tools }}"
    # As Qwen3-Coder, which makes a tag of each key.
    "{% for key in tools[0].function.parameters %}<{{ key }}>{% endfor %}<|im_end|>{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.name }}{{ m.tool_call_id }}"
    "{% for part in m.content %}{{ part.text | replace('/quiet', '') | trim }}{% endfor %}"
    + CALLS
    + "<|im_end|>\n{% endfor %}<|im_start|>assistant\n{# <think></think> #}"
)
INST = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content | trim }}[/INST]"
    "{% else %} {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
)
# As Phi-3, which spells no role's marker in full.
COMPOSED = (
    "{% for m in messages %}{{ '<|' + m.role + '|>\n' + m.content + '<|end|>\n' }}{% endfor %}<|assistant|>"
)


def byte_level(normalizer=None):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({each: id_ for id_, each in enumerate(alphabet)}, []))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def sentencepiece(*, legacy):
    """The legacy kind puts a space after every special token, and the other only at the start."""
    tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁a"]
    vocabulary = {token: id_ for id_, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("▁", "a")], unk_token="<unk>", byte_fallback=True))
    if legacy:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    return tokenizer


class Family(NamedTuple):
    tokenizer: Callable[[], Tokenizer]
    template: str
    special: tuple[str, ...]
    not_special: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()

    @property
    def markers(self):
        return [*self.special, *self.not_special]


TURNS, TAGS = ("<|im_start|>", "<|im_end|>"), ("<tool_call>", "</tool_call>", "<think>", "</think>")
FOLDING = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
FAMILIES = {
    "chatml": Family(byte_level, CHATML, TURNS, TAGS),
    "normalizing": Family(lambda: byte_level(FOLDING), CHATML, TURNS, TAGS, ("normalized",)),
    "inst": Family(lambda: sentencepiece(legacy=False), INST, ("<s>", "</s>"), ("[INST]", "[/INST]")),
    "composed": Family(
        lambda: sentencepiece(legacy=True), COMPOSED, ("<|end|>",), ("<|user|>", "<|assistant|>"), ("rstrip",)
    ),
}


def write_family(folder, name):
    family = FAMILIES[name]
    tokenizer, flags = family.tokenizer(), {"normalized": False} | dict.fromkeys(family.flags, True)
    tokenizer.add_tokens(
        [AddedToken(text, special=text in family.special, **flags) for text in family.markers]
    )
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<table>", "    ")])
    tokenizer.save(str(folder / "tokenizer.json"))
    named = {"bos_token": "<s>", "eos_token": "</s>"} if "<s>" in family.special else {}
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": family.template, **named}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
