"""Reads and writes store entries, on a PVC or in a bucket. An entry is given as a path or as a bucket's uri."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from llm_operator.api.schema import Object
from llm_operator.api.sources import Location
from llm_operator.models import files
from llm_operator.portable import store
from llm_operator.portable.digests import digest
from llm_operator.portable.report import Failure
from llm_operator.transfer.blobs import Blob
from llm_operator.transfer.downloads import download
from llm_operator.transfer.repositories import Repository

if TYPE_CHECKING:
    from llm_operator.transfer.bucket_entries import BucketEntry


def in_bucket(entry: str, secret: str | None) -> "BucketEntry | None":
    if not Location.parse(entry).is_bucket:
        return None
    from llm_operator.transfer.bucket_entries import BucketEntry  # slow to import

    return BucketEntry(entry, secret)


def verify_or_discard(
    entry: str, secret: str | None = None, *, suspect: bool = False
) -> store.Manifest | None:
    """The manifest of an intact entry. A damaged entry is emptied; one of a newer format fails the Job.

    A bucket's files are checked by their sizes, and read only if they are `suspect`.
    """
    bucket = in_bucket(entry, secret)
    try:
        return bucket.verify(by_reading=suspect) if bucket else store.verify_entry(Path(entry))
    except Failure as failure:
        if failure.report.reason not in (store.MISSING, store.DAMAGED):
            raise
        if failure.report.reason == store.DAMAGED:
            print(failure, flush=True)
            bucket.discard() if bucket else store.discard(Path(entry))
        return None


def read_entry(entry: str, secret: str | None) -> dict[str, Blob]:
    if bucket := in_bucket(entry, secret):
        return bucket.open()[1]
    folder = store.open_entry(Path(entry))
    return {str(path.relative_to(folder)): Blob.of_file(path) for path in folder.rglob("*") if path.is_file()}


def write_entry(
    entry: str, secret: str | None, blobs: Mapping[str, Blob], inputs: Object, *, checksums: bool = True
) -> store.Manifest:
    """Resumes where a killed writer stopped, so an entry's name must determine its bytes.

    A bucket's entry always gets checksums, as its bytes pass through this process anyway.
    """
    if bucket := in_bucket(entry, secret):
        return bucket.write(digest(inputs, 12), blobs, inputs, [])
    with store.writer_folder(Path(entry), resume=True) as folder:
        download(blobs, folder, entry)
        for path in [*folder.rglob("*")]:
            if path.is_file() and str(path.relative_to(folder)) not in blobs:
                path.unlink()
        return store.commit(folder, inputs, [], checksums=checksums)


def copy_into(
    entry: str,
    secret: str | None,
    repository: Repository,
    names: Iterable[str],
    inputs: Object,
    *,
    generated: Mapping[str, bytes] | None = None,
    checksums: bool = True,
) -> store.Manifest:
    """Writes an entry of the `generated` files and the named ones, without settings that name code."""
    blobs = {name: _without_code(repository, name) for name in names}
    blobs |= {name: Blob.of_bytes(data) for name, data in (generated or {}).items()}
    return write_entry(entry, secret, blobs, inputs, checksums=checksums)


def _without_code(repository: Repository, name: str) -> Blob:
    if name not in files.FILES_THAT_NAME_CODE:
        return repository.blob(name)
    settings = files.parse_json(name, repository.read(name, 0, files.MAX_JSON_BYTES + 1))
    return Blob.of_bytes(json.dumps(files.without_code(settings), indent=2).encode())
