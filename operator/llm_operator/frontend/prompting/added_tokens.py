"""Adds the tokens that only a tokenizer's settings list, as `transformers` does when it loads them."""

from typing import Any

from tokenizers import AddedToken, Tokenizer

# In the order in which they get their ids.
STANDARD_TOKENS = [f"{name}_token" for name in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def add_listed_tokens(
    tokenizer: Tokenizer, settings: dict[str, Any], legacy_ids: dict[str, int], vocab_size: int | None
) -> None:
    """`legacy_ids` is added_tokens.json. A token that the model has no embedding for stays plain text."""
    extra = settings.get("extra_special_tokens") or []
    named = [settings.get(name) for name in STANDARD_TOKENS]
    listed = [*named, *(settings.get("additional_special_tokens") or [])]
    listed += extra.values() if isinstance(extra, dict) else extra
    special = [_token(token) for token in listed if token]
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    by_id = settings.get("added_tokens_decoder") or {
        id_: {"content": text} for text, id_ in legacy_ids.items() if text not in known
    }
    tokens = [_token(by_id[id_]) for id_ in sorted(by_id, key=int)]
    known |= {token.content for token in tokens}
    tokens += [token for token in special if token.content not in known]
    special_texts = {token.content for token in special}
    new = [*dict.fromkeys(token.content for token in tokens if tokenizer.token_to_id(token.content) is None)]
    beyond = set(new[max(vocab_size - tokenizer.get_vocab_size(), 0) :] if vocab_size else [])
    for token in tokens:
        token.special |= token.content in special_texts
    tokenizer.add_tokens([token for token in tokens if token.content not in beyond])


def _token(given: str | dict[str, Any]) -> AddedToken:
    if isinstance(given, str):
        return AddedToken(given, special=True)
    return AddedToken(given["content"], **{flag: given[flag] for flag in FLAGS if flag in given})
