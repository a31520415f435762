"""An entry of a store in a bucket. It has the layout of portable/store.py, without the locks."""

import contextlib
import hashlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import obstore
from obstore.exceptions import AlreadyExistsError, GenericError, NotSupportedError

from llm_operator.portable import store
from llm_operator.portable.report import Failure
from llm_operator.portable.store import Manifest
from llm_operator.transfer import uploads
from llm_operator.transfer.blobs import Blob
from llm_operator.transfer.objects import Prefix

MANIFEST = str(store.MANIFEST)
READS_AT_ONCE = 8


class BucketEntry:
    def __init__(self, uri: str, secret: str | None) -> None:
        self.uri, self._prefix = uri, Prefix(uri, secret)

    def manifest(self) -> Manifest | None:
        # Listed first, because some services answer alike for a missing object and a missing bucket.
        if MANIFEST not in self._prefix.list(str(store.MANIFEST.parent)):
            return None
        with self._prefix.translate_errors(), contextlib.suppress(FileNotFoundError):
            data = obstore.get(self._prefix.store, self._prefix.key(MANIFEST)).bytes()
            return store.parse_manifest(self.uri, bytes(data))
        return None

    def open(self) -> tuple[Manifest, dict[str, Blob]]:
        """Of a complete entry whose files all have their recorded size."""
        manifest = self.manifest()
        if manifest is None:
            raise store.missing(self.uri)
        present, blobs = self._prefix.list(manifest.folder), {}
        for name, file in manifest.files.items():
            path = f"{manifest.folder}/{name}"
            if path not in present or present[path]["size"] != file.size:
                raise store.damaged(self.uri, f"{name} is missing or has the wrong size")
            changed = Failure("StorageError", f"{name} in {self.uri} changed while it was read.", retry=True)
            blobs[name] = self._prefix.blob(path, present[path], changed, file.sha256)
        return manifest, blobs

    def verify(self, *, by_reading: bool) -> Manifest:
        manifest, blobs = self.open()
        if by_reading:
            with ThreadPoolExecutor(READS_AT_ONCE) as pool:
                for name, intact in zip(blobs, pool.map(_is_intact, blobs.values()), strict=True):
                    if not intact:
                        raise store.damaged(self.uri, f"{name} has the wrong checksum")
        return manifest

    def write(
        self, folder: str, blobs: Mapping[str, Blob], inputs: dict[str, Any], commands: list[list[str]]
    ) -> Manifest:
        """Returns the manifest that counts. Writers may share a folder's name only if their bytes are the same."""
        manifest = self.manifest()
        if manifest is None:
            own = Manifest(folder, inputs, commands, uploads.upload(blobs, self._prefix, folder))
            manifest = self._commit(own)
        names = [*self._prefix.list(f"{folder}{uploads.MARKERS_SUFFIX}")]
        delete(self._prefix, names if manifest.folder == folder else [*names, *self._prefix.list(folder)])
        return manifest

    def _commit(self, own: Manifest) -> Manifest:
        place = self._prefix.store, self._prefix.key(MANIFEST)
        with self._prefix.translate_errors(), contextlib.suppress(AlreadyExistsError):
            try:
                obstore.put(*place, own.encode(), mode="create")
            except (NotSupportedError, GenericError) as error:
                if isinstance(error, GenericError) and "NotImplemented" not in str(error):
                    raise
                # Some S3 services have no conditional write.
                if self.manifest() is None:
                    obstore.put(*place, own.encode())
        if counting := self.manifest():
            return counting
        raise Failure("StorageError", f"{self.uri} was removed while it was written.", retry=True)

    def discard(self) -> None:
        """Empties the entry, manifest first."""
        delete(self._prefix, self._prefix.list())


def delete(prefix: Prefix, names: Iterable[str]) -> None:
    """Manifests first, so that a kill leaves no entry that seems complete."""
    ordered = sorted(names, key=lambda name: not name.endswith(MANIFEST))
    for name in ordered:
        with prefix.translate_errors(name), contextlib.suppress(FileNotFoundError):
            obstore.delete(prefix.store, prefix.key(name))


def _is_intact(blob: Blob) -> bool:
    digest = hashlib.sha256()
    for span in blob.ranges() if blob.sha256 else ():
        for chunk in blob.stream(*span):
            digest.update(chunk)
    return blob.sha256 in (None, digest.hexdigest())
