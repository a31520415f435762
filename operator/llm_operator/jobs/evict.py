"""Removes what nothing needs from one namespace's folder of the store."""

import contextlib
import fcntl
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from llm_operator.api.schema import Object
from llm_operator.api.sources import Location
from llm_operator.api.tasks import EvictTask
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from llm_operator.transfer import bucket_entries
from llm_operator.transfer.objects import Prefix

KINDS = ("engines", "checkpoints", "calibration", "weights", "adapters")
# A bucket has no locks, so a writer there is taken for dead after this long.
WRITER_SILENCE_SECONDS = 86400
_LOCK = ".lock"


def evict(task: EvictTask) -> Object:
    """Only what a listing finds is removed, so no name in the task can lead out of the store."""
    kept = set(map(_entry_of, task.keep))
    remove = _evict_from_bucket if Location.parse(task.store).is_bucket else _evict_from_folder
    return {"removed": remove(task, kept)}


def _entry_of(path: str) -> str:
    return "/".join(path.split("/")[:2])


def _evict_from_bucket(task: EvictTask, kept: set[str]) -> int:
    prefix, now, removed = Prefix(task.store, task.store_secret), time.time(), 0
    entries: dict[str, dict[str, float]] = {}
    for kind in KINDS:
        for name, meta in prefix.list(kind).items():
            if name.count("/") > 1:
                entries.setdefault(_entry_of(name), {})[name] = meta["last_modified"].timestamp()
    for entry, written in entries.items():
        complete = f"{entry}/{store.MANIFEST}" in written
        idle = now - max(written.values())
        forgotten = idle >= max(task.retention_seconds, 0 if complete else WRITER_SILENCE_SECONDS)
        if entry not in kept and (entry in task.remove or forgotten):
            bucket_entries.delete(prefix, written)
            print(f"Removed {task.store}/{entry}.", flush=True)
            removed += 1
        elif complete and idle >= WRITER_SILENCE_SECONDS:
            with contextlib.suppress(Failure):  # as in a folder, another entry's trouble stops nothing
                manifest = bucket_entries.BucketEntry(f"{task.store}/{entry}", task.store_secret).manifest()
                if manifest:
                    own = (f"{entry}/{manifest.folder}/", f"{entry}/{store.MANIFEST}")
                    bucket_entries.delete(prefix, (name for name in written if not name.startswith(own)))
    return removed


def _evict_from_folder(task: EvictTask, kept: set[str]) -> int:
    entries = dict(_entries(Path(task.store)))
    named = [name for name in entries if name in task.remove and name not in kept]
    removed = sum(_remove(entries.pop(name)) for name in named)
    oldest = time.time() - task.retention_seconds
    for name, entry in entries.items():
        if entry.is_symlink() or not entry.is_dir():
            continue
        try:
            if name not in kept and _last_written(entry) <= oldest:
                removed += _remove(entry)
            else:
                _remove_partial_folders(entry)
        except (OSError, Failure) as error:
            # The engine that this Job was made for is gone, and must not wait for another's trouble.
            print(f"Left {name}: {error}", flush=True)
    return removed


def _entries(root: Path) -> Iterator[tuple[str, Path]]:
    for kind in KINDS:
        if (folder := root / kind).is_dir() and not folder.is_symlink():
            for entry in sorted(folder.iterdir()):
                # File servers keep things of their own, such as .snapshot.
                if not entry.name.startswith("."):
                    yield f"{kind}/{entry.name}", entry


def _last_written(entry: Path) -> float:
    """Of its files: a folder's time moves with each removal, which would spare a half-removed entry."""
    files = (path for path in entry.rglob("*") if path.is_symlink() or not path.is_dir())
    return max((path.lstat().st_mtime for path in files), default=0)


def _remove(entry: Path) -> bool:
    if not entry.is_symlink():
        if any(isinstance(_refusal_of(lock), BlockingIOError) for lock in entry.glob(f"*{_LOCK}")):
            print(f"Left {entry}: it is being written.", flush=True)
            return False
        _delete(entry / store.MANIFEST.parent)
    _delete(entry)
    print(f"Removed {entry}.", flush=True)
    return True


def _remove_partial_folders(entry: Path) -> None:
    for path in sorted(entry.iterdir()):
        is_writers = path.suffix == _LOCK or (path.is_dir() and path.name != store.MANIFEST.parent.name)
        # Where there are no locks, nobody is taken for dead.
        if is_writers and _refusal_of(path.with_suffix(_LOCK)) is None:
            # Read after the lock, because a writer commits before it lets go.
            manifest = store.read_manifest(entry)
            if not (manifest and manifest.folder == path.name):
                _delete(path)


def _refusal_of(lock: Path) -> OSError | None:
    """Why a writer's lock cannot be taken. None if the writer has ended or was killed."""
    if lock.is_symlink():
        return None
    try:
        with contextlib.suppress(FileNotFoundError), lock.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error
    return None


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
