"""Downloads files into a folder, several files and ranges in parallel, and resumes an interrupted download.

NAME.partial   the file, until it is complete and verified
NAME.ranges    a line for each range that was written

A crash can lose what was not flushed, so a line has its range's checksum, unless the file has a SHA-256 to verify.
"""

import functools
import hashlib
import os
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import Executor, as_completed
from pathlib import Path

import xxhash

from llm_operator.portable.digests import file_sha256
from llm_operator.portable.report import Failure
from llm_operator.transfer.blobs import CHUNK_BYTES, Blob, Chunks, Corrupted, Progress, pools

PARALLEL_FILES = 4
PARALLEL_RANGES = 16


def download(blobs: Mapping[str, Blob], folder: Path, label: str) -> None:
    """A file that the folder has under one of these names must come from an earlier copy of the same blob."""
    progress = Progress(label, [*blobs.values()])
    with pools(PARALLEL_FILES, PARALLEL_RANGES) as (files, ranges):
        copies = [files.submit(_copy, name, blob, folder, ranges, progress) for name, blob in blobs.items()]
        for copy in as_completed(copies):
            copy.result()
    progress.log()


def _copy(name: str, blob: Blob, folder: Path, pool: Executor, progress: Progress) -> None:
    target, partial, journal = (folder / f"{name}{suffix}" for suffix in ("", ".partial", ".ranges"))
    if _is_downloaded(target, blob):
        progress.add(skipped=blob.size)
        return None
    target.parent.mkdir(parents=True, exist_ok=True)
    resumed = journal.exists()
    if blob.path:
        _clone(blob.path, partial)
        progress.add(copied=blob.size)
        sha256 = file_sha256(partial) if blob.sha256 else None
    else:
        sha256 = _fill(blob, partial, journal, pool, progress)
    journal.unlink(missing_ok=True)
    if partial.stat().st_size != blob.size or sha256 != blob.sha256:
        partial.unlink()
        if resumed:
            return _copy(name, blob, folder, pool, progress)
        raise Corrupted(name)
    if not blob.sha256:  # only its name will show that it is complete
        with partial.open("rb") as file:
            os.fsync(file.fileno())
    partial.rename(target)
    return None


def _is_downloaded(target: Path, blob: Blob) -> bool:
    sized = target.is_file() and target.stat().st_size == blob.size
    return sized and (not blob.sha256 or file_sha256(target) == blob.sha256)


def _clone(source: Path, target: Path) -> None:
    # Unlike shutil, cp shares blocks where the file system can, and keeps holes.
    command = ["cp", "--reflink=auto", "--dereference", "--no-preserve=mode", "--", str(source), str(target)]
    copied = subprocess.run(command, capture_output=True, text=True)
    if copied.returncode:
        raise Failure("StorageError", f"Copying the model failed: {copied.stderr}", retry=True)


def _fill(blob: Blob, partial: Path, journal: Path, pool: Executor, progress: Progress) -> str | None:
    """Returns the file's SHA-256, if the blob has one to compare it with."""
    partial.touch()
    journal.touch()
    journaled = dict(line.partition("=")[::2] for line in journal.read_text(errors="replace").split())
    written = functools.partial(_read_back, partial)

    def fill_range(span: tuple[int, int]) -> tuple[int, int]:
        start, length = span
        key = f"{start}+{length}"
        if key in journaled and (blob.sha256 or journaled[key] == _checksum(written(start, length))):
            progress.add(skipped=length)
            return span
        checksum = xxhash.xxh3_64()
        with partial.open("r+b") as file:
            file.seek(start)
            for chunk in blob.stream(start, length):
                if not blob.sha256:
                    checksum.update(chunk)
                progress.add(copied=file.write(chunk))
            if file.tell() != start + length:
                raise Corrupted(partial.stem)
            if not blob.sha256 and sys.platform == "linux":
                # This starts the writeback, so that the last fsync finds little left to do.
                os.posix_fadvise(file.fileno(), start, length, os.POSIX_FADV_DONTNEED)
        with journal.open("a") as journal_file:
            journal_file.write(f"\n{key}={checksum.hexdigest()}")
        return span

    digest = hashlib.sha256()
    # In order, and close behind the writers, so that the bytes come from the page cache.
    for span in pool.map(fill_range, blob.ranges()):
        for chunk in written(*span) if blob.sha256 else ():
            digest.update(chunk)
    return digest.hexdigest() if blob.sha256 else None


def _read_back(path: Path, start: int, length: int) -> Chunks:
    """Each chunk is valid until the next, as they share one buffer."""
    buffer = memoryview(bytearray(CHUNK_BYTES))
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        while length and (count := file.readinto(buffer[:length])):
            length -= count
            yield buffer[:count]


def _checksum(chunks: Chunks) -> str:
    checksum = xxhash.xxh3_64()
    for chunk in chunks:
        checksum.update(chunk)
    return checksum.hexdigest()
