"""Tokenizes the inputs of an embedding or reranking model as sentence-transformers does, but truncates none."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer, normalizers

from llm_operator.api.frontend import FrontendConfig
from llm_operator.frontend.conversation import EncoderInputs
from llm_operator.frontend.prompting.tokenizer import TOO_LONG, load_vocabulary, read_settings
from llm_operator.openai_api.errors import ApiError, invalid, unsupported
from llm_operator.portable.store import verify_entry
from llm_operator.runtimes.cpu.codec import EncoderTokens
from llm_operator.runtimes.protocol import TOKENIZER_FOLDER

# Texts per call of the tokenizer. Each call takes the GIL again, and its results are large.
CHUNK = 64
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_FOREIGN_IDS = (
    "Send text, or the ids of this model's own tokenizer. LangChain's OpenAIEmbeddings sends those of"
    " OpenAI's tokenizer unless you set check_embedding_ctx_length=False."
)


class EncoderTokenizer:
    """A special token that a text spells becomes that token. An encoder has no chat turn to forge."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.vocabulary, self._limit = load_vocabulary(folder), limit
        self._tokenizer = self.vocabulary.tokenizer
        config, settings, sentence_bert = (
            read_settings(folder / f"{name}.json")
            for name in ("config", "tokenizer_config", "sentence_bert_config")
        )
        _set_normalizer(self._tokenizer, settings, lowercase=bool(sentence_bert.get("do_lower_case")))
        self._size = self.vocabulary.embedded
        self._has_types = config.get("type_vocab_size", 2) > 1 and "token_type_ids" in settings.get(
            "model_input_names", ["token_type_ids"]
        )
        sample = self._tokenizer.encode("a")
        own = [position for position, added in enumerate(sample.special_tokens_mask) if not added]
        # The special tokens before and after every text.
        self._first, self._last = (sample.ids[: own[0]], sample.ids[own[-1] + 1 :]) if own else ([], [])
        self.probe = self._tokens(sample)

    def tokenize(self, inputs: EncoderInputs) -> list[EncoderTokens]:
        texts = {param: item for param, item in inputs.items.items() if isinstance(item, str)}
        query = None if inputs.query is None else self._query(inputs.query)
        encoded = {param: self._framed(param, each, query) for param, each in self._encode(texts)}
        return [
            encoded[param] if isinstance(item, str) else self._from_ids(param, item)
            for param, item in inputs.items.items()
        ]

    def _query(self, text: str) -> Encoding:
        """Encoded once, however many documents there are."""
        [(param, query)] = self._encode({"query": text})
        length = len(query) + self._tokenizer.num_special_tokens_to_add(is_pair=True)
        if length >= self._limit:
            cause = f"its {length} tokens leave a document no room in the limit of {self._limit} tokens"
            raise invalid(param, f"{cause}. Shorten it.", TOO_LONG)
        return query

    def check_text(self, text: str, param: str) -> None:
        """Quick, however long the text is."""
        if not text.strip():
            raise invalid(param, "the text is empty.")
        if self.vocabulary.is_far_longer(text, self._limit):
            raise self._too_long(param, "the text is")

    def _encode(self, texts: Mapping[str, str]) -> Iterator[tuple[str, Encoding]]:
        for param, text in texts.items():
            self.check_text(text, param)
        remaining = iter(texts)
        while params := [*islice(remaining, CHUNK)]:
            chunk = [texts[param] for param in params]
            yield from zip(
                params, self._tokenizer.encode_batch_fast(chunk, add_special_tokens=False), strict=True
            )

    def _framed(self, param: str, text: Encoding, query: Encoding | None) -> EncoderTokens:
        first, second = (text, None) if query is None else (query, text)
        whole = self._tokenizer.post_process(first, second)
        if len(whole) > self._limit:
            subject = "the text has" if query is None else "the query and this document have"
            raise self._too_long(param, f"{subject} {len(whole)} tokens,")
        return self._tokens(whole)

    def _tokens(self, encoding: Encoding) -> EncoderTokens:
        return _as_arrays(encoding.ids, encoding.type_ids if self._has_types else None)

    def _from_ids(self, param: str, ids: list[int]) -> EncoderTokens:
        """Another tokenizer's ids would give a wrong vector and no error. They lack these special tokens."""
        first, last = self._first, self._last
        if not ids:
            raise invalid(param, "the list of token ids is empty.")
        if min(ids) < 0 or max(ids) >= self._size:
            raise invalid(param, f"token ids must be from 0 to {self._size - 1}. {_FOREIGN_IDS}")
        if not (first or last):
            raise invalid(param, "this model's token ids cannot be told from another's. Send text.")
        if ids[: len(first)] != first or ids[len(ids) - len(last) :] != last:
            frame = ", ".join(map(str, [*first, "...", *last]))
            cause = f"token ids must include the model's special tokens, as in [{frame}]"
            raise invalid(param, f"{cause}. {_FOREIGN_IDS}")
        if len(ids) > self._limit:
            raise self._too_long(param, f"the input has {len(ids)} tokens,")
        return _as_arrays(ids, None)

    def _too_long(self, param: str, subject: str) -> ApiError:
        message = f"{subject} over the limit of {self._limit} tokens. Split it into shorter texts."
        return invalid(param, message, TOO_LONG)


def check_dimensions(asked: int | None, actual: int) -> None:
    if asked not in (None, actual):
        cause = f"this model's vectors have {actual} dimensions, and are never resized"
        raise unsupported("dimensions", f"{cause}. Leave it out, or send {actual}.")


def _as_arrays(ids: Sequence[int], type_ids: Sequence[int] | None) -> EncoderTokens:
    """As lists, the ids of the largest request would take several times the memory."""
    return EncoderTokens(np.array(ids, np.int32), np.array(type_ids or [0] * len(ids), np.int8))


def _set_normalizer(tokenizer: Tokenizer, settings: dict[str, Any], *, lowercase: bool) -> None:
    """`transformers` lets BERT's settings override tokenizer.json, and sentence-transformers may add lowercasing."""
    normalizer = tokenizer.normalizer
    if isinstance(normalizer, normalizers.BertNormalizer):
        for setting, attribute in _BERT_SETTINGS.items():
            if isinstance(settings.get(setting), bool):
                setattr(normalizer, attribute, settings[setting])
    if lowercase:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [normalizer])])


def load_encoder_tokenizer(config: FrontendConfig) -> EncoderTokenizer:
    entry = Path(config.engine_entry)
    manifest = verify_entry(entry, under=TOKENIZER_FOLDER)
    limit = min(config.max_prompt_tokens, config.max_seq_len)
    return EncoderTokenizer(entry / manifest.folder / TOKENIZER_FOLDER, limit)
