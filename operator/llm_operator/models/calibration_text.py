"""The sample text of a calibration: a user's file in one of three forms, or the built-in passages."""

import itertools
import json
import re
from collections.abc import Iterator
from importlib import resources

from llm_operator.models import text_files
from llm_operator.portable.digests import digest
from llm_operator.portable.report import Failure

MAX_BYTES = 32 * 2**20
# The most that calibration.samples may ask for.
MAX_SAMPLES = 8192
# Part of the key of every engine calibrated on the built-in text, so an edit of that text rebuilds them.
DEFAULT_DIGEST = "4b75ceed91494b6a669f931edd9b52807c1c3d00eb07a39daa1a43043755de01"
# `datasets` takes a folder with this file as a train split.
DATASET_FILE = "train.jsonl"

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*["{\]])')
_JSON_LINE_ENDS = tuple("[]{},")
_LINE = re.compile(r"\S[^\n]*")
_SHAPES = 'Give a string, {"text": "..."} or {"messages": [{"content": "..."}]}.'


def default_samples() -> list[str]:
    text = (resources.files(__package__) / "calibration.txt").read_text(encoding="utf-8")
    return [passage.strip() for passage in text.split("\n%%\n")]


def samples_digest(samples: list[str]) -> str:
    return digest(samples)


def as_dataset(samples: list[str]) -> str:
    return "".join(json.dumps({"text": sample}) + "\n" for sample in samples)


def check_size(uri: str, size: int) -> None:
    if size > MAX_BYTES:
        advice = f"Keep only the samples that are used: the first {MAX_SAMPLES} at most."
        raise Failure(
            "CalibrationUnreadable", f"{uri} is larger than the limit of {MAX_BYTES >> 20} MiB. {advice}"
        )


def parse(uri: str, data: bytes) -> list[str]:
    """A JSON array, JSON Lines, or plain text with a sample on each line. Blank samples are skipped."""
    check_size(uri, len(data))
    try:
        text = text_files.decode(data)
        found = (
            _json_samples(text) if _is_json(uri.lower(), text) else (line[0] for line in _LINE.finditer(text))
        )
        samples = list(itertools.islice(filter(None, map(str.strip, found)), MAX_SAMPLES))
    except text_files.BadLine as error:
        raise Failure("CalibrationUnreadable", f"{uri}, {error}") from None
    if not samples:
        raise Failure(
            "CalibrationUnreadable", f"{uri} holds no text. Add samples that resemble real requests."
        )
    return samples


def _is_json(name: str, text: str) -> bool:
    if name.endswith(_JSON_SUFFIXES):
        return True
    if not _JSON_START.match(text):
        return False
    # Prose may begin as JSON does.
    return not name.endswith(".txt") or text.lstrip().partition("\n")[0].rstrip().endswith(_JSON_LINE_ENDS)


def _json_samples(text: str) -> Iterator[str]:
    advice = "Fix it, or name a plain text file *.txt."
    for line, value in text_files.json_values(text, advice, json.JSONDecoder()):
        sample = _text_of(value)
        if sample is None:
            raise text_files.BadLine(line, f"this is not a sample. {_SHAPES}")
        text_files.check_characters(line, sample)
        yield sample


def _text_of(value: object) -> str | None:
    match value:
        case str(text) | {"text": str(text)}:
            return text
        case {"messages": list(messages)}:
            contents = [message.get("content") if isinstance(message, dict) else 0 for message in messages]
            # A tool call has no content.
            if all(isinstance(content, str | None) for content in contents):
                return "\n\n".join(content for content in contents if isinstance(content, str) and content)
    return None
