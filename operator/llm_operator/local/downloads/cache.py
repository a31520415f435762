"""Folders in the user's cache that are filled once and then shared."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "llm-operator"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Blocks other processes that lock the same path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def world_readable() -> Iterator[None]:
    """Pods read these files under other user ids, whatever the user's umask is."""
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)


def cached(name: str, recipe: str, fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` made for this recipe. A half-filled one is started again."""
    folder = cache_root() / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    # A conda prefix cannot be renamed into place, so a marker says when it is complete.
    marker = folder / ".complete"
    with locked(folder), world_readable():
        if not marker.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            marker.touch()
    return folder
