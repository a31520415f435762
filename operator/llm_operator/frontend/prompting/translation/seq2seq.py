"""What goes around an encoder-decoder model's text, and what its decoder starts with, as in `transformers`."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from llm_operator.frontend.prompting.translation.languages import SOURCE, TARGET, Direction, missing_language
from llm_operator.openai_api.errors import invalid

# Their configuration classes imply `is_encoder_decoder`, so a config.json may leave it out.
MODEL_TYPES = ("t5", "mt5", "bart", "mbart")
TRANSLATION_TASK = re.compile(r"translation_([A-Za-z_]+?)_to_([A-Za-z_]+)")
LANGUAGE_TOKEN = re.compile(r"[a-z]{2}_[A-Z]{2}")
LAST_OF_MBART_50 = "sl_SI"


class Frame(NamedTuple):
    prefix: str = ""
    # The tokens before and after the text, in place of those that the tokenizer would add.
    around: tuple[list[int], list[int]] | None = None


@dataclass(frozen=True)
class Seq2Seq:
    """T5 and BART. Their languages, if any, are those of the tasks in config.json."""

    start_ids: tuple[int, ...]
    prefixes: dict[tuple[str, str], str]

    @property
    def sources(self) -> Collection[str]:
        return {source for source, _ in self.prefixes}

    @property
    def targets(self) -> Collection[str]:
        return {target for _, target in self.prefixes}

    def decoder_ids(self, direction: Direction) -> tuple[int, ...]:
        return self.start_ids

    def frame(self, direction: Direction) -> Frame:
        if direction == Direction():
            return Frame()
        source, target = direction
        pairs = [pair for pair in self.prefixes if source in (None, pair[0]) and target in (None, pair[1])]
        if not pairs:
            known = ", ".join(" to ".join(pair) for pair in sorted(self.prefixes))
            raise invalid(TARGET, f"this model does not translate {source} to {target}. It has: {known}.")
        if len(pairs) > 1:
            raise missing_language([pair[1 if source else 0] for pair in pairs], TARGET if source else SOURCE)
        return Frame(self.prefixes[pairs[0]])

    def written_into_prompt(self) -> tuple[str, ...]:
        """The fields that cannot apply to a prompt of token ids."""
        return SOURCE, TARGET


@dataclass(frozen=True)
class MBart(Seq2Seq):
    """Each language has a token. The tokenizer's own post-processor holds just one of them."""

    languages: dict[str, int]
    eos_id: int
    # What the model's files name, for a model that was trained for one direction.
    own: Direction
    # mBART-50 puts the language before the text, and the first mBART after it.
    language_first: bool

    @property
    def sources(self) -> Collection[str]:
        return self.languages

    @property
    def targets(self) -> Collection[str]:
        return self.languages

    def decoder_ids(self, direction: Direction) -> tuple[int, ...]:
        target = self._token(direction.target or self.own.target, TARGET)
        return (self.start_ids[0], target) if self.language_first else (target,)

    def frame(self, direction: Direction) -> Frame:
        source = self._token(direction.source or self.own.source, SOURCE)
        return Frame(around=([source], [self.eos_id]) if self.language_first else ([], [self.eos_id, source]))

    def written_into_prompt(self) -> tuple[str, ...]:
        return (SOURCE,)

    def _token(self, language: str | None, param: str) -> int:
        if language not in self.languages:
            raise missing_language(self.languages, param)
        return self.languages[language]


def read_seq2seq(
    config: dict[str, Any], generation: dict[str, Any], settings: dict[str, Any], tokenizer: Tokenizer
) -> Seq2Seq | None:
    """From config.json, generation_config.json and tokenizer_config.json. None for a decoder-only model."""
    if not config.get("is_encoder_decoder", config.get("model_type") in MODEL_TYPES):
        return None
    start_ids = _start_ids(
        {key: value for key, value in [*config.items(), *generation.items()] if value is not None}
    )
    added = tokenizer.get_added_tokens_decoder()
    languages = {
        token.content: id_ for id_, token in added.items() if LANGUAGE_TOKEN.fullmatch(token.content)
    }
    eos_id = tokenizer.token_to_id("</s>")
    if config.get("model_type") != "mbart" or not languages or eos_id is None:
        return Seq2Seq(start_ids, _prefixes(config.get("task_specific_params") or {}))
    tokenizer_class = settings.get("tokenizer_class") or config.get("tokenizer_class") or ""
    language_first = tokenizer_class.startswith("MBart50") or LAST_OF_MBART_50 in languages
    own = Direction(settings.get("src_lang"), tokenizer.id_to_token(start_ids[-1]))
    return MBart(start_ids, {}, languages, eos_id, own, language_first)


def _start_ids(options: dict[str, Any]) -> tuple[int, ...]:
    """Forcing the first token is the same as starting with it."""
    starts = [
        options[key] for key in ("decoder_start_token_id", "bos_token_id", "pad_token_id") if key in options
    ]
    if not starts:
        raise ValueError("config.json has no decoder_start_token_id")
    old_style = options.get("bos_token_id") if options.get("force_bos_token_to_be_generated") else None
    forced = options.get("forced_bos_token_id", old_style)
    return (starts[0],) if forced is None else (starts[0], forced)


def _prefixes(tasks: dict[str, Any]) -> dict[tuple[str, str], str]:
    matches = ((TRANSLATION_TASK.fullmatch(name), task) for name, task in tasks.items())
    return {(match[1], match[2]): task.get("prefix") or "" for match, task in matches if match}
