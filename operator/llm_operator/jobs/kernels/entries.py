"""The stored kernels of one engine: an entry for each way to serve it, on a PVC or in a bucket."""

import contextlib
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from llm_operator.api.schema import Object
from llm_operator.jobs.store_entries import in_bucket
from llm_operator.portable import store
from llm_operator.transfer.blobs import Blob, Corrupted
from llm_operator.transfer.downloads import download

# The keys in service, in a rollout and before it.
KEPT_KEYS = 3


class KernelEntry:
    def __init__(self, folder: str, key: str, node: int, secret: str | None) -> None:
        self.uri = f"{folder}/{key}-{node}"
        self._folder, self._key, self._secret = folder, key, secret
        self._bucket = in_bucket(self.uri, secret)

    def download(self, archive: Path) -> store.Manifest:
        """The archive appears only once it is whole and has the right checksum."""
        if self._bucket:
            manifest, blobs = self._bucket.open()
        else:
            manifest = store.sized_manifest(Path(self.uri))
            blobs = {
                name: Blob.of_file(Path(self.uri, manifest.folder, name), file.sha256)
                for name, file in manifest.files.items()
            }
        if [*blobs] != [archive.name] or not blobs[archive.name].sha256:
            raise store.damaged(self.uri, f"{archive.name} or its checksum is missing")
        try:
            download(blobs, archive.parent, self.uri)
        except Corrupted:
            raise store.damaged(self.uri, f"{archive.name} has the wrong checksum") from None
        return manifest

    def upload(self, archive: Path, inputs: Object) -> None:
        """Of several writers, the first wins."""
        if self._bucket:
            self._bucket.write(secrets.token_hex(6), {archive.name: Blob.of_file(archive)}, inputs, [])
        elif not store.read_manifest(Path(self.uri)):
            with store.writer_folder(Path(self.uri)) as folder:
                shutil.copyfile(archive, folder / archive.name)
                store.commit(folder, inputs, [], checksums=True)

    def discard(self, only: store.Manifest | None = None) -> None:
        """With `only`, not if another pod has replaced that content since."""
        bucket, path = self._bucket, Path(self.uri)
        if only is None or only == (bucket.manifest() if bucket else store.read_manifest(path)):
            bucket.discard() if bucket else store.discard(path)

    def remove_old_keys(self) -> None:
        """Every edit of the server's settings makes another key, and the engine may stay for years."""
        if bucket := in_bucket(self._folder, self._secret):
            written = bucket.written()
            bucket.delete(self._outdated(written.items()))
            return
        with contextlib.suppress(FileNotFoundError):  # another pod is at it
            entries = Path(self._folder).iterdir()
            for name in self._outdated([(entry.name, entry.stat().st_mtime) for entry in entries]):
                store.remove(Path(self._folder, name))

    def _outdated(self, written: Iterable[tuple[str, float]]) -> list[str]:
        """Takes names that start with an entry's, and their times."""
        names = [name for name, _ in sorted(written, key=lambda each: -each[1])]
        keys = {name: name.partition("-")[0] for name in names}
        kept = [*dict.fromkeys([self._key, *keys.values()])][:KEPT_KEYS]
        return [name for name in names if keys[name] not in kept]
