"""An entry of a store in a bucket. It has the layout of portable/store.py, without the locks."""

import contextlib
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import obstore
from obstore.exceptions import AlreadyExistsError, GenericError, NotSupportedError

from llm_operator.portable import store
from llm_operator.portable.report import Failure
from llm_operator.portable.store import Manifest
from llm_operator.transfer import uploads
from llm_operator.transfer.blobs import Blob
from llm_operator.transfer.bucket_objects import Prefix

MANIFEST = str(store.MANIFEST)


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
        """The manifest and files of a complete entry whose files all have their recorded size."""
        manifest = self.manifest()
        if manifest is None:
            raise store.missing(self.uri)
        listing = self._prefix.list(manifest.folder)
        sizes = {path.removeprefix(f"{manifest.folder}/"): meta["size"] for path, meta in listing.items()}
        store.check_sizes(self.uri, manifest, sizes.get)
        blobs = {}
        for name, file in manifest.files.items():
            path = f"{manifest.folder}/{name}"
            changed = Failure("StorageError", f"{name} in {self.uri} changed while it was read.", retry=True)
            blobs[name] = self._prefix.blob(path, listing[path], changed, file.sha256)
        return manifest, blobs

    def verify(self, *, by_reading: bool) -> Manifest:
        manifest, blobs = self.open()
        if by_reading:
            store.check_checksums(self.uri, manifest, lambda name: _sha256(blobs[name]))
        return manifest

    def write(
        self, folder: str, blobs: Mapping[str, Blob], inputs: dict[str, Any], commands: list[list[str]]
    ) -> Manifest:
        """Returns the first writer's manifest. Writers may share a folder name only if their bytes are equal."""
        manifest = self.manifest()
        if manifest is None:
            own = Manifest(folder, inputs, commands, uploads.upload(blobs, self._prefix, folder))
            manifest = self._commit(own)
        names = [*self._prefix.list(f"{folder}{uploads.MARKERS_SUFFIX}")]
        delete(self._prefix, names if manifest.folder == folder else [*names, *self._prefix.list(folder)])
        return manifest

    def _commit(self, own: Manifest) -> Manifest:
        target = self._prefix.store, self._prefix.key(MANIFEST)
        with self._prefix.translate_errors(), contextlib.suppress(AlreadyExistsError):
            try:
                obstore.put(*target, own.encode(), mode="create")
            except (NotSupportedError, GenericError) as error:
                if isinstance(error, GenericError) and "NotImplemented" not in str(error):
                    raise
                # Some S3 services have no conditional write.
                if self.manifest() is None:
                    obstore.put(*target, own.encode())
        if committed := self.manifest():
            return committed
        raise Failure("StorageError", f"{self.uri} was removed while it was written.", retry=True)

    def discard(self) -> None:
        """Empties the entry, manifest first."""
        self.delete(self._prefix.list())

    def written(self) -> dict[str, float]:
        """When each of its objects was written."""
        return {name: meta["last_modified"].timestamp() for name, meta in self._prefix.list().items()}

    def delete(self, names: Iterable[str]) -> None:
        delete(self._prefix, names)


def delete(prefix: Prefix, names: Iterable[str]) -> None:
    """Manifests first, so that a kill leaves no entry that seems complete."""
    ordered = sorted(names, key=lambda name: not name.endswith(MANIFEST))
    for name in ordered:
        with prefix.translate_errors(name), contextlib.suppress(FileNotFoundError):
            obstore.delete(prefix.store, prefix.key(name))


def _sha256(blob: Blob) -> str:
    digest = hashlib.sha256()
    for span in blob.ranges():
        for chunk in blob.stream(*span):
            digest.update(chunk)
    return digest.hexdigest()
