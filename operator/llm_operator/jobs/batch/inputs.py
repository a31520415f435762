"""The input file, read by ranges."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

from llm_operator.api.batch import FileLocation
from llm_operator.portable.reasons import Reason
from llm_operator.portable.report import Failure
from llm_operator.transfer import buckets

BLOCK_BYTES = 1 << 20
NOT_FOUND: Reason = "InputNotFound"


class Input:
    def __init__(self, place: FileLocation) -> None:
        self._place = place
        self._store, self._key = buckets.open_location(place.opened, place.secret)
        self._version = self._current_version()

    def _translate_errors(self) -> AbstractContextManager[None]:
        advice = "Put the file there; spec.input.uri names a file, not a folder."
        return buckets.translate_errors(self._place.uri, self._place.secret, missing=NOT_FOUND, advice=advice)

    def _current_version(self) -> tuple[int, str | None]:
        with self._translate_errors():
            if not self._key:
                raise FileNotFoundError
            found = self._store.head(self._key)
        return found["size"], found["e_tag"]

    def check(self) -> None:
        """Fails if the file changed since it was opened. If only its mtime did, the retry resumes."""
        if self._current_version() != self._version:
            raise Failure("InputChanged", f"{self._place.uri} was written to while it was read.", retry=True)

    def blocks(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        end = self._version[0] if end is None else end
        for offset in range(start, end, BLOCK_BYTES):
            try:
                with self._translate_errors():
                    block = self._store.get_range(self._key, start=offset, end=min(offset + BLOCK_BYTES, end))
            except Failure:
                self.check()  # a file that shrank
                raise
            yield bytes(block)
