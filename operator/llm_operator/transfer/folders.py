"""Reads a model from a local folder or a mounted PVC."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from llm_operator.models import files
from llm_operator.portable.digests import digest
from llm_operator.portable.report import Failure
from llm_operator.transfer.blobs import Blob


def pinned_names(names: Collection[str], read: Callable[[str, int, int], bytes]) -> list[str]:
    """The files that identify a model or adapter: if one changes, it is a different one."""
    config: dict[str, Any] = {}
    if files.CONFIG in names:
        config = files.parse_json(files.CONFIG, read(files.CONFIG, 0, files.MAX_JSON_BYTES + 1))
    # Named chat templates and pooling settings are pinned by their digests, among the model's amendments.
    names = [name for name in names if "/" not in name]
    return files.identifying(names, config) + [name for name in names if name == "adapter_config.json"]


class FolderRepository:
    def __init__(self, uri: str, folder: Path, field: str = "spec.model") -> None:
        if not folder.is_dir():
            raise Failure(
                "ModelNotFound",
                f"{field}.uri: {uri} is not a folder. Fix the path, or copy the files there.",
            )
        self._folder = folder
        paths = [*folder.iterdir()]
        for subfolder in files.subfolders([path.name for path in paths]):
            paths += folder.glob(f"{subfolder}/*")
        self._stats = {str(path.relative_to(folder)): path.stat() for path in paths if path.is_file()}
        self.names = frozenset(self._stats)
        relevant = pinned_names(self.names, self.read)
        self.content = digest({name: [self.size(name), int(self._stats[name].st_mtime)] for name in relevant})

    def size(self, name: str) -> int:
        return self._stats[name].st_size

    def read(self, name: str, start: int, length: int) -> bytes:
        with (self._folder / name).open("rb") as file:
            file.seek(start)
            return file.read(length)

    def blob(self, name: str) -> Blob:
        return Blob.of_file(self._folder / name)
