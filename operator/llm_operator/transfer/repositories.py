"""One interface to a model's files on Hugging Face, in a bucket or in a folder."""

from pathlib import Path
from typing import Protocol

from llm_operator.api.sources import Source
from llm_operator.portable.report import Failure
from llm_operator.transfer.blobs import Blob
from llm_operator.transfer.folders import FolderRepository


class Repository(Protocol):
    content: str
    """Changes whenever the files do."""

    names: frozenset[str]

    def size(self, name: str) -> int: ...

    def read(self, name: str, start: int, length: int) -> bytes: ...

    def blob(self, name: str) -> Blob: ...


class CachedRepository:
    """Keeps each file that was read to its end, so that several readers of a settings file cost one request."""

    def __init__(self, source: Repository) -> None:
        self.content, self.names = source.content, source.names
        self._source = source
        self._whole: dict[str, bytes] = {}

    def size(self, name: str) -> int:
        return self._source.size(name)

    def read(self, name: str, start: int, length: int) -> bytes:
        if name in self._whole:
            return self._whole[name][start : start + length]
        data = self._source.read(name, start, length)
        if start == 0 and len(data) < length:
            self._whole[name] = data
        return data

    def blob(self, name: str) -> Blob:
        return self._source.blob(name)


def open_repository(
    source: Source,
    folder: str | None,
    content: str | None = None,
    *,
    field: str = "spec.model",
    token: str | None = None,
) -> Repository:
    """`content` asks for a pinned version. A source may have only its current one, so callers compare.

    `field` is where the spec has the source, for messages. `token` replaces HF_TOKEN.
    """
    if folder:
        return FolderRepository(str(source.location), Path(folder), field)
    # These two are slow to import.
    if source.location.is_bucket:
        from llm_operator.transfer.bucket_objects import BucketRepository

        return BucketRepository(str(source.location), source.secret_name, field)
    from llm_operator.transfer.hugging_face import HubRepository

    name, revision = source.location.full_path, source.revision or "main"
    try:
        return HubRepository(name, content or revision, field, token)
    except Failure as failure:
        if failure.report.reason != "ModelNotFound" or content in (None, revision):
            raise
    # Some mirrors list a model's files only by branch.
    return HubRepository(name, revision, field, token)
