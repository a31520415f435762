"""Garbage collection: removes unused entries from one namespace's folder of the store."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from llm_operator.api.schema import Object
from llm_operator.api.sources import Location
from llm_operator.api.tasks import EvictTask
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from llm_operator.transfer import bucket_entries
from llm_operator.transfer.bucket_objects import Prefix

KINDS = ("engines", "checkpoints", "calibration", "weights", "adapters")
# A bucket has no locks, so a writer there counts as dead after this long without a write.
WRITER_SILENCE_SECONDS = 86400


def evict(task: EvictTask) -> Object:
    """Only what a listing finds is removed, so no name in the task can point outside the store."""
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
        expired = idle >= max(task.retention_seconds, 0 if complete else WRITER_SILENCE_SECONDS)
        if entry not in kept and (entry in task.remove or expired):
            bucket_entries.delete(prefix, written)
            print(f"Removed {task.store}/{entry}.", flush=True)
            removed += 1
        elif complete and idle >= WRITER_SILENCE_SECONDS:
            with contextlib.suppress(Failure):  # as in a folder, one entry's error does not stop the rest
                _remove_abandoned_objects(task, prefix, [*written])
    return removed


def _remove_abandoned_objects(task: EvictTask, prefix: Prefix, names: list[str]) -> None:
    """Of one entry, and of the kernels' entries inside it."""
    own = []
    for name in names:
        if (entry := name.removesuffix(f"/{store.MANIFEST}")) != name:
            manifest = bucket_entries.BucketEntry(f"{task.store}/{entry}", task.store_secret).manifest()
            if manifest is None:
                return
            own += [f"{entry}/{manifest.folder}/", name]
    bucket_entries.delete(prefix, (name for name in names if not name.startswith(tuple(own))))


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
                store.remove_abandoned_files(entry)
        except (OSError, Failure) as error:
            # The engine that this Job was made for is gone, and another entry's error must not hold that up.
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
    """The newest mtime of its files. A folder's changes with each removal, which would spare a half-removed entry."""
    files = (path for path in entry.rglob("*") if path.is_symlink() or not path.is_dir())
    return max((path.lstat().st_mtime for path in files), default=0)


def _remove(entry: Path) -> bool:
    removed = store.remove(entry)
    print(f"Removed {entry}." if removed else f"Left {entry}: it is being written.", flush=True)
    return removed
