"""Parses the accuracy gate's dataset. No message quotes the file, because messages are logged."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec

from llm_operator.models import text_files
from llm_operator.models.text_files import BadLine
from llm_operator.openai_api.errors import ApiError
from llm_operator.openai_api.requests import ChatRequest
from llm_operator.portable.report import Failure

MAX_BYTES = 32 * 2**20
MAX_CASES = 10_000
_SHAPE = 'Give one object on each line, such as {"prompt": "...", "expected": "..."}.'


@dataclass(frozen=True)
class Question:
    line: int
    messages: list[dict[str, str]]
    # Set if the line gave a prompt, which a model with no chat template can continue too.
    prompt: str | None
    expected: list[str]


@dataclass(frozen=True)
class _Number:
    """As it was written, so that 1.50 does not become 1.5."""

    text: str


def parse(uri: str, data: bytes) -> list[Question]:
    if len(data) > MAX_BYTES:
        cause = f"is larger than the limit of {MAX_BYTES >> 20} MiB"
        raise Failure("DatasetUnreadable", f"{uri} {cause}. Keep a sample of its cases.")
    decoder = json.JSONDecoder(parse_int=_Number, parse_float=_Number)
    questions: list[Question] = []
    try:
        for line, value in text_files.json_values(text_files.decode(data), _SHAPE, decoder):
            if len(questions) == MAX_CASES:
                raise BadLine(line, f"this is past the limit of {MAX_CASES} cases. Keep a sample of them.")
            questions.append(_question(line, value))
    except BadLine as error:
        raise Failure("DatasetUnreadable", f"{uri}, {error}") from None
    if not questions:
        raise Failure("DatasetUnreadable", f"{uri} holds no cases. {_SHAPE}")
    return questions


def _question(line: int, value: object) -> Question:
    if not isinstance(value, dict):
        raise BadLine(line, f"this is not a case. {_SHAPE}")
    # An exported table has a null in each unused cell.
    prompt, given = value.get("prompt"), value.get("messages")
    if (prompt is None) == (given is None):
        raise BadLine(line, f"exactly one of `prompt` and `messages` is needed. {_SHAPE}")
    if given is not None:
        messages = _conversation(line, given)
    elif isinstance(prompt, str) and prompt.strip():
        messages = [{"role": "user", "content": prompt}]
    else:
        raise BadLine(line, "`prompt` must be text that is not empty. A conversation goes in `messages`.")
    expected = _acceptable(line, value.get("expected"))
    for text in (*expected, *(text for message in messages for text in message.values())):
        text_files.check_characters(line, text)
    return Question(line, messages, prompt, expected)


def _conversation(line: int, messages: object) -> list[dict[str, str]]:
    """Rejects what the frontend would reject."""
    try:
        return msgspec.convert({"model": "", "messages": messages}, ChatRequest).text_messages()
    except (msgspec.ValidationError, UnicodeError):
        raise BadLine(line, '`messages` must be a list like [{"role": "user", "content": "..."}].') from None
    except ApiError as error:
        raise BadLine(line, str(error)) from None


def _acceptable(line: int, expected: object) -> list[str]:
    if expected is None:
        raise BadLine(line, f"`expected` is missing. {_SHAPE}")
    given = expected if isinstance(expected, list) else [expected]
    texts: list[Any] = [each.text if isinstance(each, _Number) else each for each in given]
    if not all(isinstance(text, str) for text in texts):
        raise BadLine(line, "`expected` must be text, a number or a list of those. Put it in quotes.")
    if not (texts and all(text.strip() for text in texts)):
        raise BadLine(line, "`expected` is empty, or lists an empty answer. Give the right answer.")
    return texts
