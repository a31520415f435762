"""Scans the whole input once and splits it into parts, the same way in every worker."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from llm_operator.jobs.batch import lines
from llm_operator.jobs.batch.lines import Line, Position, Refusal, Request
from llm_operator.portable.report import Failure

# A longer input has longer parts, not more.
MAX_PARTS = 512
# More than a deployment can serve.
MAX_MODELS = 4096
_NOT_OBJECTS = ("invalid_json", "invalid_encoding", "line_too_long")


class Part(NamedTuple):
    number: int
    start: Position
    end_offset: int
    lines: int


class InputScan(NamedTuple):
    digest: str
    total: int
    parts: list[Part]
    # What the lines give as `model`.
    models: set[str]


class Ids:
    """The line on which each custom_id first appears. On disk, as there may be any number."""

    def __init__(self, path: str) -> None:
        self._table = sqlite3.connect(path)
        self._table.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -1024;"
            "CREATE TABLE ids (id BLOB PRIMARY KEY, line INTEGER) WITHOUT ROWID;"
        )

    def add(self, custom_id: str, number: int) -> None:
        self._table.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", (custom_id.encode(), number))

    def read(self, line: Line, model: str) -> Request | Refusal:
        """The refusal of a duplicate has no custom_id, so that each is in the results once."""
        entry = lines.read(line, model)
        if entry.custom_id is None:
            return entry
        first = self._table.execute(
            "SELECT line FROM ids WHERE id = ?", (entry.custom_id.encode(),)
        ).fetchone()
        if first and first[0] != line.at.number:
            message = (
                f"custom_id {entry.custom_id} is already used on line {first[0]}. Give each line its own."
            )
            return Refusal("duplicate_custom_id", message)
        return entry

    def close(self) -> None:
        self._table.close()


def scan_input(uri: str, blocks: Iterable[bytes], ids: Ids, model: str) -> InputScan:
    """`model` is for a body that names none."""
    digest, size = hashlib.sha256(), 0

    def hashed() -> Iterator[bytes]:
        nonlocal size
        for block in blocks:
            digest.update(block)
            size += len(block)
            yield block

    starts: list[Position] = []
    models: set[str] = set()
    total, per_part, has_objects, first_error = 0, 1, False, None
    for line in lines.split(hashed(), Position()):
        if total == MAX_PARTS * per_part:
            starts, per_part = starts[::2], per_part * 2
        if total % per_part == 0:
            starts.append(line.at)
        total += 1
        entry = lines.read(line, model)
        if isinstance(entry, Refusal) and entry.code in _NOT_OBJECTS:
            first_error = first_error or f"Line {line.at.number}: {entry.message}"
        else:
            has_objects = True
        if isinstance(entry, Request) and len(models) < MAX_MODELS:
            models.add(entry.model)
        if entry.custom_id is not None:
            ids.add(entry.custom_id, line.at.number)
    if not has_objects:
        raise Failure("InputInvalid", f"{uri} holds no request. {first_error or 'It is empty.'}")
    ends = [*(start.offset for start in starts[1:]), size]
    parts = [
        Part(number, start, end, min(per_part, total - number * per_part))
        for number, (start, end) in enumerate(zip(starts, ends, strict=True))
    ]
    return InputScan(digest.hexdigest(), total, parts, models)
