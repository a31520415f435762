"""Reads a user's text or JSON file, with any BOM or line endings. An error gives its line number."""

import json
import re
from collections.abc import Iterator
from typing import Any

_LFS_POINTER = "version https://git-lfs.github.com/spec/"
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")


class BadLine(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def decode(data: bytes) -> str:
    cause = "this is not UTF-8 text. Save the file as UTF-8, uncompressed."
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadLine(error.object.count(b"\n", 0, error.start) + 1, cause) from None
    if "\0" in text:
        raise BadLine(_line_at(text, text.index("\0")), cause)
    if text.startswith(_LFS_POINTER):
        raise BadLine(1, "this is a Git LFS pointer, not the text. Run git lfs pull.")
    # Files that were joined keep a BOM each.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def check_characters(line: int, text: str) -> None:
    if _SURROGATE.search(text):
        raise BadLine(line, "the text holds half of an escaped character. Remove it.")


def json_values(text: str, advice: str, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Each value of JSON Lines, or of one JSON array, with the line on which it begins."""
    line, counted = 1, 0
    for position, value in _values(text, advice, decoder):
        line, counted = line + text.count("\n", counted, position), position
        yield line, value


def _values(text: str, advice: str, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    position = _skip_space(text, 0)
    if text.startswith("[", position):
        position = _skip_space(text, position + 1)
        while not text.startswith("]", position):
            value, end = _value_at(text, position, advice, decoder)
            yield position, value
            if not text.startswith((",", "]"), end):
                raise BadLine(_line_at(text, end), "the JSON array lacks a comma or its closing bracket.")
            position = _skip_space(text, end + 1) if text[end] == "," else end
        if (position := _skip_space(text, position + 1)) < len(text):
            cause = "more follows the JSON array. Give one array, or one sample on each line."
            raise BadLine(_line_at(text, position), cause)
    while position < len(text):
        value, end = _value_at(text, position, advice, decoder)
        yield position, value
        position = end


def _value_at(text: str, position: int, advice: str, decoder: json.JSONDecoder) -> tuple[Any, int]:
    try:
        value, end = decoder.raw_decode(text, position)
    except json.JSONDecodeError as error:
        # A line of JSON Lines that breaks off is noticed only on the next.
        line_end = text.find("\n", position)
        broke_off = text[position - 1 : position] in "\n" and text[position:line_end].rstrip() != "{"
        cause = f"not valid JSON ({error.msg.removesuffix(' at')}). {advice}"
        raise BadLine(_line_at(text, position if broke_off else error.pos), cause) from None
    except (ValueError, RecursionError):
        cause = f"this value is too deep or too long to read. {advice}"
        raise BadLine(_line_at(text, position), cause) from None
    return value, _skip_space(text, end)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
