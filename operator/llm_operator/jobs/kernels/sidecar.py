"""Fetches a pod's kernels before its server starts, and stores them before it takes a request.

Kernels are code that later pods run. So they are read from the server's folder at most once in a pod's life, and
stored only if the frontend confirms afterwards that it has still let no request in.
"""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import NoReturn

from llm_operator.api.tasks import KernelsTask
from llm_operator.jobs.kernels.entries import KernelEntry
from llm_operator.portable import kernels, store
from llm_operator.portable.report import Failure

POLL_SECONDS = 0.1
# For a write to finish when the pod ends. The pod holds its GPUs meanwhile.
FINISH_SECONDS = 20
# Beyond this growth the stored kernels did not suit the server, as after an upgrade of the GPU driver.
STALE_GROWTH = 1.1
_SIZE = "unpackedBytes"


def run(task: KernelsTask) -> NoReturn:
    """Never ends by itself, as a sidecar that restarts makes its pod unready."""
    sidecar = _Sidecar(task)
    # The work has its own thread, as no signal handler runs while a call to the store hangs.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    threading.Thread(target=sidecar.run, daemon=True).start()
    signal.sigwait([signal.SIGTERM])
    sidecar.writing.acquire(timeout=FINISH_SECONDS)
    os._exit(0)  # a normal exit would wait for the threads of a transfer


@contextlib.contextmanager
def _logging_errors(consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever it is, the server can do without stored kernels
        print(f"{consequence}: {error}", flush=True)


class _Sidecar:
    def __init__(self, task: KernelsTask) -> None:
        self._task, self._folders = task, kernels.Folders(task.shared, task.notes, task.caches)
        self.writing = threading.Lock()
        self._node = kernels.node_index(os.environ, task.nodes)
        self._restored: store.Manifest | None = None

    def _entry(self) -> KernelEntry:
        return KernelEntry(self._task.folder, self._task.key, self._node, self._task.store_secret)

    def _ask(self, path: str, method: str = "GET") -> int | None:
        return kernels.ask_frontend(os.environ, self._task.nodes, self._task.port, path, method)

    def run(self) -> None:
        with _logging_errors("The kernels are not stored"):
            try:
                # After a restart it is unknown whether the server has taken requests.
                Path(self._task.shared, "started").touch(exist_ok=False)
            except FileExistsError:
                self._folders.looked_up.touch()
            else:
                self._restore_and_store()

    def _restore_and_store(self) -> None:
        began = time.monotonic()
        with _logging_errors("The stored kernels cannot be read"):
            self._restore()
        self._folders.looked_up.touch()
        # A server that did not wait may have taken requests since.
        may_store = time.monotonic() - began < kernels.RESTORE_SECONDS
        if not self._wait_until_loaded():
            print("The kernels are not stored: the server takes requests already.", flush=True)
            return
        packed, size = self._folders.archive.with_suffix(".new"), 0
        with self.writing:
            with _logging_errors("The kernels cannot be packed"):
                size = self._pack(packed) if may_store else 0
            in_time = self._ask(f"{kernels.GATE_PATH}/{self._node}", "POST") == HTTPStatus.OK
            if size and in_time:
                self._store(packed.replace(self._folders.archive), size)
            elif size:
                print("The kernels are not stored: requests came in before they were packed.", flush=True)
        packed.unlink(missing_ok=True)

    def _restore(self) -> None:
        entry = self._entry()
        try:
            self._restored = entry.download(self._folders.archive)
            print(f"Found the kernels at {entry.uri}.", flush=True)
        except Failure as failure:
            if failure.reason not in (store.MISSING, store.DAMAGED):
                raise
            print(f"No intact kernels at {entry.uri}, so the server compiles them.", flush=True)
            if failure.reason == store.DAMAGED:
                entry.discard()

    def _wait_until_loaded(self) -> bool:
        """False if the frontend holds no requests back."""
        while (status := self._ask(kernels.GATE_PATH)) not in (HTTPStatus.OK, HTTPStatus.GONE):
            if self._restored and self._folders.rejected.exists():
                rejected, self._restored = self._restored, None
                with self.writing, _logging_errors("The stored kernels cannot be removed"):
                    print("The server failed with the stored kernels, so they are removed.", flush=True)
                    self._folders.archive.unlink()
                    self._entry().discard(only=rejected)
            time.sleep(POLL_SECONDS)
        return status == HTTPStatus.OK

    def _pack(self, packed: Path) -> int:
        """The size of the files, or 0 if there is nothing to store."""
        files = kernels.cached_files(Path(self._folders.caches))
        size = sum(status.st_size for status in files.values())
        if self._restored and size <= STALE_GROWTH * self._restored.inputs[_SIZE]:
            return 0
        if size > kernels.MAX_MIB << 20:
            raise ValueError(f"they take {size >> 20} MiB, and the limit is {kernels.MAX_MIB} MiB")
        # The pod's disk request has room for one archive.
        self._folders.archive.unlink(missing_ok=True)
        kernels.pack(Path(self._folders.caches), files, packed)
        return size

    def _store(self, archive: Path, size: int) -> None:
        entry = self._entry()
        if self._restored:
            entry.discard(only=self._restored)
        entry.upload(archive, self._task.inputs | {_SIZE: size})
        print(f"Stored {size / 2**20:.1f} MiB of kernels at {entry.uri}.", flush=True)
        with _logging_errors("Older kernels cannot be removed"):
            entry.remove_old_keys()
