"""Checks throughout a run that every ready pod serves an intact engine."""

import contextlib
import threading

from llm_operator.local.subprocesses import LocalError
from tests.chaos.checks import engine_served_by


class EngineMonitor:
    def __init__(self, tenant, history, store):
        self._tenant, self._history, self._store = tenant, history, store
        self.pods_seen, self.complaints = set(), set()
        self._stopping = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self):
        self._stopping.set()

    def _run(self):
        while not self._stopping.wait(0.25):
            for pod in self._history.present("Pod", "server"):
                if key := engine_served_by(pod):
                    self._check(pod["metadata"]["name"], key)

    def _check(self, name, key):
        self.pods_seen.add(name)
        # The history may lag, so confirm with the API server.
        with contextlib.suppress(LocalError):
            if (flaw := self._store.flaw_of(key)) and engine_served_by(self._tenant.get("Pod", name)):
                self.complaints.add(f"Pod {name} served engine {key}, but {flaw}")
