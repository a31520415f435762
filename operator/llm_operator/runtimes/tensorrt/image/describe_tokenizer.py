"""describe_tokenizer.py FOLDER VOCAB_SIZE TARGET: writes what xgrammar must know of a tokenizer.

NVIDIA's generate_xgrammar_tokenizer_info.py knows only one end token, and misplaces tokens after a gap.
"""

import json
import sys
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer

STANDARD_TOKENS = [f"{name}_token" for name in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def read(folder: Path, name: str) -> dict[str, Any]:
    return json.loads((folder / name).read_bytes()) if (folder / name).exists() else {}


def load(folder: Path) -> Tokenizer:
    """With the tokens that only the settings list, under the ids that the frontend gives them."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    settings = read(folder, "special_tokens_map.json") | read(folder, "tokenizer_config.json")
    extra = settings.get("extra_special_tokens") or []
    listed = [*map(settings.get, STANDARD_TOKENS), *(settings.get("additional_special_tokens") or [])]
    listed += extra.values() if isinstance(extra, dict) else extra
    special = [token["content"] if isinstance(token, dict) else token for token in listed if token]
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    by_id = settings.get("added_tokens_decoder") or {
        id_: {"content": text} for text, id_ in read(folder, "added_tokens.json").items() if text not in known
    }
    tokens = {by_id[id_]["content"]: by_id[id_] for id_ in sorted(by_id, key=int)}
    for text in special:
        if text in tokens or text not in known:
            tokens[text] = tokens.get(text, {"normalized": False}) | {"special": True}
    flags = {text: {key: token[key] for key in FLAGS if key in token} for text, token in tokens.items()}
    tokenizer.add_tokens([AddedToken(text, **flags[text]) for text in tokens])
    return tokenizer


def end_ids(folder: Path, tokenizer: Tokenizer) -> set[int]:
    """The frontend's own. A request that went on after one of them would fail the whole batch."""
    ends: list[int | None] = []
    for name in ("generation_config.json", "config.json"):
        given = read(folder, name).get("eos_token_id")
        ends += given if isinstance(given, list) else [given]
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        token = read(folder, name).get("eos_token")
        if isinstance(text := token.get("content") if isinstance(token, dict) else token, str):
            ends.append(tokenizer.token_to_id(text))
            break
    return {end for end in ends if end is not None and 0 <= end < tokenizer.get_vocab_size()}


def describe(folder: Path, vocab_size: int) -> dict[str, Any]:
    tokenizer = load(folder)
    special = {id_ for id_, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    return {
        # xgrammar never allows an empty token, and its mask has room for the model's tokens only.
        "encoded_vocab": [
            "" if id_ in special else tokenizer.id_to_token(id_) or "" for id_ in range(vocab_size)
        ],
        "tokenizer_str": tokenizer.to_str(),
        "stop_token_ids": sorted(end for end in end_ids(folder, tokenizer) if end < vocab_size),
    }


if __name__ == "__main__":
    Path(sys.argv[3]).write_text(json.dumps(describe(Path(sys.argv[1]), int(sys.argv[2]))), encoding="utf-8")
