"""Gives a server the kernels that an earlier one compiled, unless it has failed to load with them."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path

from llm_operator.portable import kernels
from llm_operator.portable.kernels import Folders
from llm_operator.portable.launch import KernelCache, Server
from llm_operator.portable.report import Failure

POLL_SECONDS = 0.05
LOADED_POLL_SECONDS = 0.5
# The launcher's own Python sees no installed packages.
_LOCATE = """
import importlib.util, sys
for found in filter(None, map(importlib.util.find_spec, sys.argv[1:])):
    print(*found.submodule_search_locations or (), sep="\\n")
"""


@contextlib.contextmanager
def kernel_cache(cache: KernelCache | None, server: Server) -> Iterator[None]:
    """The server runs inside."""
    if cache is None:
        yield
        return
    folders = cache.folders
    for folder in (folders.notes, folders.caches):
        Path(folder).mkdir(parents=True, exist_ok=True)
    if _lacks_bytecode(cache.packages):
        # Only then, as with this variable Python ignores the bytecode beside the sources.
        os.environ["PYTHONPYCACHEPREFIX"] = f"{folders.caches}/bytecode"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    _restore(folders)
    threading.Thread(target=_note_when_loaded, args=(cache, server), daemon=True).start()
    try:
        yield
    except Failure as failure:
        if failure.reason == "GpuUnavailable":  # no kernel has run
            folders.loading.unlink(missing_ok=True)
        _reject_if_loading(folders)
        raise


def _lacks_bytecode(packages: list[str]) -> bool:
    """Judged by the top two levels of each package. Some installers compile nothing, and the image is read-only."""
    found = subprocess.run(
        [sys.executable, "-c", _LOCATE, *packages], capture_output=True, text=True, check=False
    )

    def count(package: str, pattern: str) -> int:
        return sum(1 for level in ("", "*/") for _ in Path(package).glob(level + pattern))

    folders = filter(None, found.stdout.splitlines())
    return any(2 * count(each, "__pycache__/*.pyc") < count(each, "*.py") for each in folders)


def _restore(folders: Folders) -> None:
    _reject_if_loading(folders)  # the last container was killed
    if folders.rejected.exists():
        print("launcher: the last start failed with stored kernels, so they are compiled again", flush=True)
        return
    deadline = time.monotonic() + kernels.RESTORE_SECONDS
    while not folders.looked_up.exists() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    if not folders.archive.exists():
        print("launcher: no stored kernels, so the server compiles them", flush=True)
        return
    folders.loading.touch()
    try:
        count = kernels.unpack(folders.archive, Path(folders.caches))
        print(f"launcher: unpacked {count} files of stored kernels", flush=True)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        print(f"launcher: the stored kernels cannot be unpacked, so they are compiled: {error}", flush=True)
        shutil.rmtree(folders.caches)
        Path(folders.caches).mkdir()
        _reject_if_loading(folders)


def _reject_if_loading(folders: Folders) -> None:
    with contextlib.suppress(FileNotFoundError):
        folders.loading.rename(folders.rejected)


def _note_when_loaded(cache: KernelCache, server: Server) -> None:
    while (
        kernels.ask_frontend(os.environ, server.nodes, server.drain_port, cache.loaded_path) != HTTPStatus.OK
    ):
        time.sleep(LOADED_POLL_SECONDS)
    for note in (cache.folders.loading, cache.folders.rejected):
        note.unlink(missing_ok=True)
