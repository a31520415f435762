"""A local or remote file that is read by byte ranges, and what downloads and uploads share."""

import contextlib
import hashlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from llm_operator.portable.report import Failure

MIB = 1 << 20
RANGE_BYTES = 16 * MIB
# Larger chunks are mmapped anew by the allocator, and their page faults cost more than the copy.
CHUNK_BYTES = MIB // 4
PROGRESS_SECONDS = 10.0

Chunks = Iterator[bytes | memoryview]


@dataclass(frozen=True)
class Blob:
    size: int
    stream: Callable[[int, int], Chunks]
    """Takes an offset and a length. The range must not be empty or run past the end."""

    sha256: str | None = None
    path: Path | None = None
    ranged: bool = True
    """False if its server sends the whole file for any range."""

    @classmethod
    def of_bytes(cls, data: bytes) -> "Blob":
        sha256 = hashlib.sha256(data).hexdigest()
        return cls(len(data), lambda start, length: iter([data[start : start + length]]), sha256)

    @classmethod
    def of_file(cls, path: Path, sha256: str | None = None) -> "Blob":
        def stream(start: int, length: int) -> Chunks:
            with path.open("rb") as file:
                file.seek(start)
                while chunk := file.read(min(CHUNK_BYTES, start + length - file.tell())):
                    yield chunk

        return cls(path.stat().st_size, stream, sha256, path)

    def read(self, start: int, length: int) -> bytes:
        length = min(length, self.size - start)
        return b"".join(self.stream(start, length)) if length > 0 else b""

    def ranges(self) -> list[tuple[int, int]]:
        step = RANGE_BYTES if self.ranged else max(self.size, 1)
        return [(start, min(step, self.size - start)) for start in range(0, self.size, step)]


class Corrupted(Failure):
    def __init__(self, name: str) -> None:
        advice = "If this happens again, check the source and any proxy or mirror on the way."
        super().__init__(
            "ChecksumMismatch", f"{name} arrived with the wrong checksum or size. {advice}", retry=True
        )
        self.name = name


class Progress:
    def __init__(self, target: str, blobs: Sequence[Blob]) -> None:
        self._target, self._total = target, sum(blob.size for blob in blobs)
        self._copied = self._skipped = 0
        self._started = self._printed_at = time.monotonic()
        self._lock = threading.Lock()

    def add(self, *, copied: int = 0, skipped: int = 0) -> None:
        with self._lock:
            self._copied += copied
            self._skipped += skipped
            if time.monotonic() - self._printed_at >= PROGRESS_SECONDS:
                self.log()

    def log(self) -> None:
        self._printed_at = time.monotonic()
        done = f"{(self._copied + self._skipped) // MIB} of {self._total // MIB} MiB"
        speed = self._copied / MIB / (self._printed_at - self._started)
        print(f"{self._target}: {done} ({self._skipped // MIB} were there), {speed:.0f} MiB/s", flush=True)


@contextlib.contextmanager
def pools(files: int, ranges: int) -> Iterator[tuple[ThreadPoolExecutor, ThreadPoolExecutor]]:
    """A pool for files, whose threads wait on one for ranges. After an error or a signal, no more work starts."""
    both = ThreadPoolExecutor(files), ThreadPoolExecutor(ranges)
    try:
        yield both
    finally:
        for pool in both:
            pool.shutdown(wait=False, cancel_futures=True)
        for pool in both:
            pool.shutdown()
