"""tokenizer_config.json: the class, the special tokens, and what release 4 would change in tokenizer.json."""

import json
from collections.abc import Callable
from typing import Any

from llm_operator.models.downgrading.rope import Settings
from llm_operator.portable.report import Failure

CLASS, EXTRA = "tokenizer_class", "extra_special_tokens"
# Takes tokenizer.json as it is, in both releases.
GENERIC = "PreTrainedTokenizerFast"
_GENERIC_IN_RELEASE_5 = ("TokenizersBackend", "PythonBackend", "MistralCommonBackend")
# In release 4 these write their own post-processor, from `add_bos_token` and `add_eos_token`.
_ADD_BOS = ("Llama", "CodeLlama", "Gemma", "Cohere")
# With any `add_prefix_space`, these start again from a SentencePiece file, which release 5 does not save.
_FROM_SENTENCEPIECE = ("Llama", "T5")
_KNOWN = {
    *_ADD_BOS,
    *_FROM_SENTENCEPIECE,
    "PreTrained",
    "Qwen2",
    "GPT2",
    "GPTNeoX",
    "CodeGen",
    "Bloom",
    "MT5",
}
_KNOWN |= {"Bart", "Roberta", "MBart", "MBart50", "Nllb", "Bert", "XLMRoberta"}
_STANDARD_TOKENS = {f"{name}_token" for name in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")}
# In a file that `tokenizers` saved, the vocabulary comes last.
_VOCABULARY_START = b',\n  "model": {'


def downgraded(
    settings: Settings, read_tokenizer: Callable[[], bytes | None], *, has_images: bool
) -> Settings:
    """`read_tokenizer` gives tokenizer.json, which decides the token ids."""
    _check(settings)
    name, extra = settings.get(CLASS), settings.get(EXTRA)
    # Only release 5 writes `backend`.
    if not ("backend" in settings or name in _GENERIC_IN_RELEASE_5 or isinstance(extra, list)):
        return settings
    changes = _for_the_same_ids(settings, _pipeline(read_tokenizer()))
    # Release 4 knows a token such as `image_token` only from this object. Image processors ask for it.
    named = _own_named_tokens(settings) | (extra if isinstance(extra, dict) else {})
    if isinstance(extra, list):
        listed = settings.get("additional_special_tokens") or []
        changes["additional_special_tokens"] = listed + [token for token in extra if token not in listed]
    if changes or (has_images and named != (extra or {})) or settings.get(EXTRA, {}) is None:
        changes[EXTRA] = named
    return settings | changes


def _for_the_same_ids(settings: Settings, pipeline: Settings) -> Settings:
    family = (settings.get(CLASS) or GENERIC).removesuffix("Fast").removesuffix("Tokenizer")
    changes: Settings = {}
    spaced = settings.get("add_prefix_space")
    if family not in _KNOWN or (family in _FROM_SENTENCEPIECE and spaced is not None):
        # Release 4's generic class would also make `token_type_ids`, which no language model takes.
        inputs = settings.get("model_input_names", ["input_ids", "attention_mask"])
        changes |= {CLASS: GENERIC, "model_input_names": inputs}
    elif family in _ADD_BOS and "post_processor" in pipeline:
        before, after = _added_around(pipeline["post_processor"])
        bos, eos = (_text(settings.get(name)) for name in ("bos_token", "eos_token"))
        meant = {"add_bos_token": bool(before), "add_eos_token": bool(after)}
        read = [settings.get("add_bos_token", True), settings.get("add_eos_token", False)]
        if before not in ([], [bos]) or after not in ([], [eos]):
            changes[CLASS] = GENERIC
        elif [*map(bool, read)] != [*meant.values()]:
            changes |= meant
    # Every class puts this setting, or false, in place of the file's own.
    first_step = pipeline.get("pre_tokenizer")
    if isinstance(first_step, dict) and first_step.get("add_prefix_space", bool(spaced)) != bool(spaced):
        changes["add_prefix_space"] = first_step["add_prefix_space"]
        if family in _FROM_SENTENCEPIECE:
            changes[CLASS] = GENERIC
    return changes


def _pipeline(data: bytes | None) -> Settings:
    """tokenizer.json, if possible without its vocabulary, whose parsing takes hundreds of MiB."""
    if data is None:
        return {}
    end = data.find(_VOCABULARY_START)
    cut = end > 0 and b'\n  "post_processor"' in data[:end] and b'\n  "pre_tokenizer"' in data[:end]
    try:
        return dict(json.loads(data[:end] + b"}" if cut else data))
    except (ValueError, TypeError, RecursionError) as error:
        raise _unreadable(f"tokenizer.json is no JSON object: {error}") from error


def _added_around(processor: Any) -> tuple[list[str], list[str]]:
    """The tokens that a post-processor puts before and after a text."""
    try:
        if processor and processor["type"] == "Sequence":
            parts = [_added_around(part) for part in processor["processors"]]
            return [t for before, _ in parts[::-1] for t in before], [t for _, after in parts for t in after]
        if processor and processor["type"] == "TemplateProcessing":
            tokens = [piece.get("SpecialToken", {}).get("id") for piece in processor["single"]]
            return tokens[: tokens.index(None)], tokens[tokens.index(None) + 1 :]
        return (
            ([processor["cls"][0]], [processor["sep"][0]]) if processor and "cls" in processor else ([], [])
        )
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise _unreadable(f"tokenizer.json: post_processor is malformed ({error!r})") from error


def _own_named_tokens(settings: Settings) -> Settings:
    named = {key: _text(value) for key, value in settings.items() if key.endswith("_token")}
    return {key: text for key, text in named.items() if text and key not in _STANDARD_TOKENS}


def _text(token: Any) -> str | None:
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else None


def _check(settings: Settings) -> None:
    if not isinstance(settings.get(CLASS) or "", str):
        raise _unreadable(f"tokenizer_config.json: {CLASS} must be a name, not {settings[CLASS]!r:.80}")
    for key in (EXTRA, "additional_special_tokens"):
        given = settings.get(key) or []
        tokens = [*given.values()] if key == EXTRA and isinstance(given, dict) else given
        if not isinstance(tokens, list) or any(_text(token) is None for token in tokens):
            raise _unreadable(f"tokenizer_config.json: {key} must be a list of tokens, not {given!r:.80}")


def _unreadable(cause: str) -> Failure:
    return Failure("ModelUnreadable", f"{cause}. Save the tokenizer again with save_pretrained.")
