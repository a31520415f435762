"""The output folder. Every file in it is written whole and atomically, and is never appended to.

batch.json         the batch that owns this folder, and its input
.parts/KEY/N       the results of one part; removed at the end
.parts/KEY/NAME    marker files: which models have answered, and which worker holds the solo lease
results.jsonl      all the parts, joined
summary.json       the final counts; written last, so it marks the batch as finished
"""

import os
import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import IO, TypeVar

from pydantic import ValidationError

from llm_operator.api.batch import RESULTS_FILE, FileLocation, Progress
from llm_operator.api.schema import Schema
from llm_operator.api.sources import Location
from llm_operator.portable.digests import digest
from llm_operator.portable.report import Failure
from llm_operator.transfer import buckets

OWNER_FILE, SUMMARY_FILE, PARTS = "batch.json", "summary.json", ".parts"
_Document = TypeVar("_Document", bound=Schema)


class Owner(Schema):
    batch: str
    deployment: str
    input: str
    input_sha256: str
    parts: int


class Output:
    def __init__(self, place: FileLocation) -> None:
        self._place = place
        self._store, self._key = buckets.open_location(place.opened, place.secret)
        self._folder = None if Location.parse(place.uri).is_bucket else Path(place.opened)
        self._summary: Progress | None = None

    def _translate_errors(self) -> AbstractContextManager[None]:
        advice = "A file was removed from it while the batch ran."
        return buckets.translate_errors(
            self._place.uri, self._place.secret, missing="OutputChanged", advice=advice
        )

    def _at(self, name: str) -> str:
        return f"{self._key}/{name}".lstrip("/")

    def in_use(self, cause: str) -> Failure:
        advice = "Empty that folder, or make a new LLMBatchJob with another spec.output.uri."
        return Failure("OutputInUse", f"{self._place.uri} holds {cause}. {advice}")

    def _has(self, name: str) -> bool:
        with self._translate_errors():
            try:
                return bool(self._store.head(self._at(name)))
            except FileNotFoundError:
                return False

    def _document(self, name: str, model: type[_Document]) -> _Document | None:
        if not self._has(name):
            return None
        with self._translate_errors():
            data = bytes(self._store.get(self._at(name)).bytes())
        try:
            return model.model_validate_json(data)
        except ValidationError:
            raise self.in_use(f"a {name} that is not a batch's") from None

    def _put(self, name: str, content: bytes | IO[bytes]) -> None:
        with self._translate_errors():
            self._store.put(self._at(name), content, max_concurrency=1)
        # A part that a node crash truncates is redone, but these files must be durable.
        if self._folder and not name.startswith(PARTS):
            with (self._folder / name).open("rb") as file:
                os.fsync(file)

    def owner(self) -> Owner | None:
        # In this order, as another worker may be writing them in the opposite one.
        others = [name for name in (SUMMARY_FILE, RESULTS_FILE) if self._has(name)]
        owner = self._document(OWNER_FILE, Owner)
        if others and not owner:
            raise self.in_use(f"a {others[0]} that is not this batch's")
        return owner

    def write_owner(self, owner: Owner) -> None:
        self._put(OWNER_FILE, owner.model_dump_json(indent=2).encode() + b"\n")

    def summary(self) -> Progress | None:
        """Set once the batch has finished. It is valid only while the results file is complete."""
        if self._summary is None and (summary := self._document(SUMMARY_FILE, Progress)):
            self._check_results(summary.total)
            self._summary = summary
        return self._summary

    def _check_results(self, total: int) -> None:
        cause = "is missing"
        if self._has(RESULTS_FILE):
            with self._translate_errors():
                blocks = self._store.get(self._at(RESULTS_FILE)).stream(1 << 20)
                count = sum(bytes(block).count(b"\n") for block in blocks)
            if count == total:
                return
            cause = f"has {count} of its {total} lines"
        raise Failure(
            "ResultsMissing",
            f"The batch has finished before, but {self._place.uri}/{RESULTS_FILE} {cause}. "
            "Put the file back, or empty the folder to run the batch again.",
        )

    def markers(self, owner: Owner) -> set[str]:
        """The store lists no file that is still being written."""
        names = (key.rpartition("/")[2] for key in self._list(_parts_of(owner)))
        return {name for name in names if not name.isdecimal()}

    def put_marker(self, owner: Owner, name: str, content: bytes) -> None:
        self._put(f"{_parts_of(owner)}/{name}", content)

    def read_marker(self, owner: Owner, name: str) -> bytes:
        with self._translate_errors():
            return bytes(self._store.get(self._at(f"{_parts_of(owner)}/{name}")).bytes())

    def stored_parts(self, owner: Owner) -> set[int]:
        names = (key.rpartition("/")[2] for key in self._list(_parts_of(owner)))
        return {int(name) for name in names if name.isdecimal()}

    def _list(self, folder: str) -> list[str]:
        with self._translate_errors():
            return [found["path"] for found in self._store.list(self._at(folder)).collect()]

    def put_part(self, owner: Owner, number: int, file: IO[bytes]) -> None:
        file.seek(0)
        self._put(f"{_parts_of(owner)}/{number}", file)

    def copy_part(self, owner: Owner, number: int, file: IO[bytes]) -> None:
        with self._translate_errors():
            file.writelines(self._store.get(self._at(f"{_parts_of(owner)}/{number}")).stream(1 << 20))

    def finish(self, results: IO[bytes], summary: Progress) -> None:
        results.seek(0)
        self._put(RESULTS_FILE, results)
        self._put(SUMMARY_FILE, summary.model_dump_json(indent=2, exclude_unset=True).encode() + b"\n")

    def remove_parts(self) -> None:
        """Best effort: an account may have permission to write but not to delete."""
        if self._folder:
            shutil.rmtree(self._folder / PARTS, ignore_errors=True)
            return
        with suppress(Failure), self._translate_errors():
            self._store.delete(self._list(PARTS))


def _parts_of(owner: Owner) -> str:
    """Two batches that are given one folder in the same moment still share no part."""
    return f"{PARTS}/{digest(owner.to_json(), 16)}"
