"""Splits the input JSONL into lines, and validates each as a request."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

MAX_LINE_BYTES = 8 << 20
MAX_ID_LENGTH = 512
URLS = ("/v1/chat/completions", "/v1/completions", "/v1/embeddings", "/v1/rerank")
# Concatenated files can have one at the start of any line.
_BOM = b"\xef\xbb\xbf"


class Position(NamedTuple):
    offset: int = 0
    number: int = 1


class Line(NamedTuple):
    at: Position
    # None if it is too long to keep.
    text: bytes | None


class Request(NamedTuple):
    custom_id: str
    url: str
    body: bytes
    model: str


class Refusal(NamedTuple):
    code: str
    message: str
    custom_id: str | None = None


def split(blocks: Iterable[bytes], start: Position) -> Iterator[Line]:
    """Blank lines are left out, but keep their numbers."""
    offset, number = start
    kept, length = bytearray(), 0
    for piece in _pieces(blocks):
        length += len(piece)
        if length <= MAX_LINE_BYTES:
            kept += piece
        if piece and not piece.endswith((b"\n", b"\r")):
            continue
        text = bytes(kept).removeprefix(_BOM).strip() if length <= MAX_LINE_BYTES else None
        if text != b"":
            yield Line(Position(offset, number), text)
        offset, number, kept, length = offset + length, number + 1, bytearray(), 0


def _pieces(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Lines or parts of lines, with no CRLF cut in two, and then an empty one."""
    pending = b""
    for block in blocks:
        pieces = (pending + block).splitlines(keepends=True)
        pending = pieces.pop() if block.endswith(b"\r") else b""
        if len(pending) > 1:
            pieces.append(pending[:-1])
            pending = b"\r"
        yield from pieces
    yield pending


def read(line: Line, model: str = "") -> Request | Refusal:
    """`model` is for a body that names none."""
    if line.text is None:
        return Refusal("line_too_long", f"The line is longer than {MAX_LINE_BYTES >> 20} MiB. Shorten it.")
    try:
        if "\0" in (text := line.text.decode()):
            raise UnicodeError
        if isinstance(fields := msgspec.json.decode(text), dict):
            return _request(fields, model)
    except UnicodeError:
        return Refusal(
            "invalid_encoding", "The line is not UTF-8 text. Save the file as UTF-8, uncompressed."
        )
    except (msgspec.DecodeError, RecursionError) as error:
        return Refusal(
            "invalid_json", f"The line cannot be read ({error}). Put one JSON object on each line."
        )
    return Refusal("invalid_json", "The line is not a JSON object. Put one object on each line.")


def _request(fields: dict[str, Any], model: str) -> Request | Refusal:
    custom_id, url, body = (fields.get(name) for name in ("custom_id", "url", "body"))
    if not (isinstance(custom_id, str) and 0 < len(custom_id) <= MAX_ID_LENGTH):
        return Refusal("invalid_custom_id", f"custom_id must be a string of 1 to {MAX_ID_LENGTH} characters.")
    if fields.get("method") not in (None, "POST"):
        return Refusal("invalid_method", "method must be POST.", custom_id)
    if url not in URLS:
        return Refusal("invalid_url", f"url must be one of {', '.join(URLS)}.", custom_id)
    if not isinstance(body, dict):
        return Refusal("invalid_body", "body must be a JSON object: the request.", custom_id)
    if body.get("stream"):
        return Refusal("invalid_body", "body.stream does not apply to a batch. Remove it.", custom_id)
    named = body.get("model") or model
    return Request(custom_id, url, msgspec.json.encode(body | {"model": named}), str(named)[:MAX_ID_LENGTH])
