"""Streams files into a bucket, several files and parts at a time, with no copy on disk.

FOLDER.held/NAME   the SHA-256 of a fully uploaded file, so that the next attempt can skip it
"""

import collections
import hashlib
import itertools
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, as_completed

import obstore

from llm_operator.portable.store import StoredFile
from llm_operator.transfer.blobs import RANGE_BYTES, Blob, Chunks, Corrupted, Progress, pools
from llm_operator.transfer.bucket_objects import Prefix

MARKERS_SUFFIX = ".held"
# Each file holds this many ranges in memory on their way in, and as many on their way out.
PARALLEL_PARTS = 3
PARALLEL_FILES = 4
# S3 allows 10,000.
MAX_PARTS = 9000


def upload(blobs: Mapping[str, Blob], prefix: Prefix, folder: str) -> dict[str, StoredFile]:
    progress = Progress(prefix.uri, [*blobs.values()])
    present = prefix.list()

    def copy(name: str, blob: Blob, pool: Executor) -> StoredFile:
        target, marker = f"{folder}/{name}", f"{folder}{MARKERS_SUFFIX}/{name}"
        with prefix.translate_errors(target):
            if marker in present and target in present and present[target]["size"] == blob.size:
                try:
                    recorded = bytes(obstore.get(prefix.store, prefix.key(marker)).bytes()).decode(
                        errors="replace"
                    )
                except FileNotFoundError:  # another writer has finished meanwhile
                    recorded = ""
                if recorded and blob.sha256 in (None, recorded):
                    progress.add(skipped=blob.size)
                    return StoredFile(blob.size, recorded)
            sha256 = _send(name, blob, prefix, target, pool, progress)
            obstore.put(prefix.store, prefix.key(marker), sha256.encode())
        return StoredFile(blob.size, sha256)

    with pools(PARALLEL_FILES, PARALLEL_FILES * PARALLEL_PARTS) as (files, ranges):
        copies = {files.submit(copy, name, blob, ranges): name for name, blob in blobs.items()}
        stored = {copies[each]: each.result() for each in as_completed(copies)}
    progress.log()
    return dict(sorted(stored.items()))


def _send(name: str, blob: Blob, prefix: Prefix, target: str, pool: Executor, progress: Progress) -> str:
    digest = hashlib.sha256()

    def checked() -> Chunks:
        """Raises before its end, so that a wrong file never becomes an object."""
        size = 0
        for chunk in _read_ahead(blob, pool):
            digest.update(chunk)
            size += len(chunk)
            progress.add(copied=len(chunk))
            yield chunk
        if size != blob.size or blob.sha256 not in (None, digest.hexdigest()):
            raise Corrupted(name)

    part = max(RANGE_BYTES, blob.size // MAX_PARTS)
    data = checked() if blob.size > part else b"".join(checked())
    obstore.put(prefix.store, prefix.key(target), data, chunk_size=part, max_concurrency=PARALLEL_PARTS)
    return digest.hexdigest()


def _read_ahead(blob: Blob, pool: Executor) -> Iterator[bytes | memoryview]:
    if blob.size and not blob.ranged:
        yield from blob.stream(0, blob.size)
        return
    reads = (pool.submit(blob.read, *span) for span in blob.ranges())
    waiting = collections.deque(itertools.islice(reads, PARALLEL_PARTS))
    while waiting:
        yield waiting.popleft().result()
        waiting.extend(itertools.islice(reads, 1))
