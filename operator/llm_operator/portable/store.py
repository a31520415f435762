"""Entries of a store on a file system: weights and engines.

    ENTRY/WRITER/...               the files; every writer has a folder of its own
    ENTRY/WRITER.lock              locked while that writer lives
    ENTRY/complete/manifest.json   names the folder that counts; the entry exists once this does

The manifest arrives by renaming its folder into place. That is atomic, fails if another writer
was first, and needs no hard links, which SMB shares lack.
"""

import contextlib
import errno
import fcntl
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from llm_operator.portable.digests import file_sha256
from llm_operator.portable.reasons import Reason
from llm_operator.portable.report import Failure

FORMAT_VERSION = 1
MANIFEST = Path("complete/manifest.json")
MISSING: Reason = "StoreEntryMissing"
DAMAGED: Reason = "StoreEntryDamaged"
FULL: Reason = "StoreFull"
_MENDED = "The operator fetches or builds it again by itself."
_LOCK = ".lock"
_HASHING_THREADS = 8
_MIB = 1 << 20
# A volume with less than this free, and less than a hundredth, is taken to be full.
_LAST_BYTES = 16 * _MIB


@dataclass(frozen=True)
class StoredFile:
    size: int
    sha256: str | None


@dataclass(frozen=True)
class Manifest:
    folder: str
    inputs: dict[str, Any]
    commands: list[list[str]]
    files: dict[str, StoredFile]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def encode(self) -> bytes:
        return json.dumps({"formatVersion": FORMAT_VERSION, **asdict(self)}, indent=1).encode()


def read_manifest(entry: Path) -> Manifest | None:
    try:
        return parse_manifest(entry, (entry / MANIFEST).read_bytes())
    except FileNotFoundError:
        return None


def parse_manifest(entry: Path | str, data: bytes) -> Manifest:
    try:
        fields = json.loads(data)
        if (version := fields["formatVersion"]) != FORMAT_VERSION:
            raise Failure(
                "StoreEntryUnreadable", f"{entry} has format {version}; upgrade the operator to read it."
            )
        files = {name: StoredFile(file["size"], file["sha256"]) for name, file in fields["files"].items()}
        if any({"", ".", ".."}.intersection(name.split("/")) for name in (fields["folder"], *files)):
            raise damaged(entry, f"{MANIFEST} names a file outside its folder")
        return Manifest(fields["folder"], fields["inputs"], fields["commands"], files)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(entry, f"{MANIFEST} cannot be read") from error


def damaged(entry: Path | str, cause: str) -> Failure:
    return Failure(DAMAGED, f"{cause} in the store entry at {entry}. {_MENDED}", retry=True)


def missing(entry: Path | str) -> Failure:
    return Failure(MISSING, f"The store has no {entry}. {_MENDED}", retry=True)


def sized_manifest(entry: Path) -> Manifest:
    manifest = read_manifest(entry)
    if manifest is None:
        raise missing(entry)
    for name, file in manifest.files.items():
        path = entry / manifest.folder / name
        if not path.is_file() or path.stat().st_size != file.size:
            raise damaged(entry, f"{name} is missing or has the wrong size")
    return manifest


def open_entry(entry: Path) -> Path:
    """The folder of a complete entry whose files all have their recorded size."""
    return entry / sized_manifest(entry).folder


def verify_entry(entry: Path, *, under: str = "") -> Manifest:
    """The manifest of a complete entry whose files all have their recorded size and checksum.

    `under` limits the checksums to one subfolder.
    """
    manifest = sized_manifest(entry)
    recorded = {
        name: file.sha256
        for name, file in manifest.files.items()
        if file.sha256 and Path(name).is_relative_to(under)
    }
    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        digests = pool.map(file_sha256, (entry / manifest.folder / name for name in recorded))
        for name, digest in zip(recorded, digests, strict=True):
            if digest != recorded[name]:
                raise damaged(entry, f"{name} has the wrong checksum")
    return manifest


def discard(entry: Path) -> None:
    """Empties the entry, manifest first. Its directory stays, as pods mount it; so do living writers' files."""
    # Listed first, so that what a writer commits meanwhile is not taken for the old content.
    paths = [path for path in entry.glob("*") if path.name != MANIFEST.parent.name]
    discarded = entry / f"{secrets.token_hex(6)}.discarded"
    with contextlib.suppress(FileNotFoundError):
        (entry / MANIFEST.parent).rename(discarded)
    for path in (*paths, discarded):
        if _is_locked(path.with_suffix(_LOCK)) or _counts(path):
            continue
        with contextlib.suppress(FileNotFoundError):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


def _is_locked(lock: Path) -> bool:
    try:
        with lock.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _counts(folder: Path) -> bool:
    manifest = read_manifest(folder.parent)
    return manifest is not None and manifest.folder == folder.name


@contextlib.contextmanager
def writer_folder(entry: Path, *, resume: bool = False) -> Iterator[Path]:
    """A new folder in the entry, removed afterwards unless the manifest names it.

    With `resume` it starts with a dead writer's files, and its own stay if another attempt is to come.
    """
    folder, kept = entry / secrets.token_hex(6), False
    with contextlib.ExitStack() as held:
        try:
            # Inside the stack, so that the free space is measured before the partial files go.
            with _explained_if_full(entry):
                entry.mkdir(parents=True, exist_ok=True)
                inherited = _clear_dead_writers(entry, held, spare_one=resume)
                file = held.enter_context(folder.with_suffix(_LOCK).open("x"))
                held.callback(lambda: None if kept else _abandon(folder))
                with contextlib.suppress(OSError):  # where there are no locks, nobody is taken for dead
                    fcntl.flock(file, fcntl.LOCK_EX)
                if inherited:
                    inherited.rename(folder)
                    _abandon(inherited)
                folder.mkdir(exist_ok=True)
                yield folder
        except BaseException as error:
            kept = resume and (not isinstance(error, Failure) or error.report.retry)
            raise


def _clear_dead_writers(entry: Path, held: contextlib.ExitStack, *, spare_one: bool) -> Path | None:
    """Returns the folder that was spared, whose lock stays in `held`."""
    spared = None
    for lock in entry.glob(f"*{_LOCK}"):
        folder = lock.with_suffix("")
        # A lock that can be taken belongs to a writer that was killed.
        with contextlib.suppress(OSError), contextlib.ExitStack() as taken:
            fcntl.flock(taken.enter_context(lock.open("r+")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            if spare_one and not spared and folder.is_dir() and not _counts(folder):
                spared = folder
                held.push(taken.pop_all())
            else:
                _abandon(folder)
    return spared


@contextlib.contextmanager
def _explained_if_full(entry: Path) -> Iterator[None]:
    """Programs and libraries each have their own words for a full volume, or none, so it is measured."""
    try:
        yield
    except Exception as error:
        size, _, free = shutil.disk_usage(next(path for path in (entry, *entry.parents) if path.exists()))
        refused = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if not refused and free >= min(_LAST_BYTES, size / 100):
            raise
        raise Failure(
            FULL,
            f"The store is full or over its quota: its volume of {size // _MIB} MiB had {free // _MIB} MiB free. "
            "Delete a deployment whose engine can go, "
            "or expand the claim and give the annotation llmoperator.dev/retry a new value.",
            log=error.report.log if isinstance(error, Failure) else None,
        ) from error


def _abandon(folder: Path) -> None:
    folder.with_suffix(_LOCK).unlink(missing_ok=True)
    if not _counts(folder):
        shutil.rmtree(folder, ignore_errors=True)


def commit(folder: Path, inputs: dict[str, Any], commands: list[list[str]], *, checksums: bool) -> Manifest:
    """Makes the writer's folder the entry's content, unless it has one. Returns the manifest that counts."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {str(path.relative_to(folder)): _flush_and_describe(path, checksums) for path in paths}
    manifest = Manifest(folder.name, inputs, commands, files)
    staged = folder / ".manifest"
    staged.mkdir(exist_ok=True)
    with (staged / MANIFEST.name).open("wb") as file:
        file.write(manifest.encode())
        file.flush()
        os.fsync(file.fileno())
    if not folder.with_suffix(_LOCK).exists():
        # Some network file systems keep a lock on its own node, so a living writer can look dead.
        raise Failure("StorageError", "Another writer removed this one's files.", retry=True)
    try:
        staged.rename(folder.parent / MANIFEST.parent)
    except OSError:
        if first := read_manifest(folder.parent):
            return first
        raise
    return manifest


def _flush_and_describe(path: Path, checksum: bool) -> StoredFile:
    with path.open("rb") as file:
        os.fsync(file.fileno())
    return StoredFile(path.stat().st_size, file_sha256(path) if checksum else None)
