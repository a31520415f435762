"""What happened in a namespace, as seen past the proxy and across restarts of the API server."""

import contextlib
import threading
import time

from llm_operator.kube.kinds import Reference
from llm_operator.local.subprocesses import LocalError

COMPONENT = "app.kubernetes.io/component"
ENGINE = "llmoperator.dev/engine"


def label(item, key):
    return item["metadata"].get("labels", {}).get(key)


def is_leaving(item):
    return "deletionTimestamp" in item["metadata"]


def now():
    """As Kubernetes writes times."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class History:
    """The last state of every Job, Pod and LLMEngine. One that has gone has a deletionTimestamp."""

    def __init__(self, tenant):
        self._tenant, self._stopping = tenant, threading.Event()
        self._seen = {kind: {} for kind in ("Job", "Pod", "LLMEngine")}
        # Filled in by the faults: uids of the build Jobs whose result they cost, and deleted engines' times.
        self.spoilt_builds, self.deleted_engines = set(), []
        for kind in self._seen:
            threading.Thread(target=self._follow, args=[kind], daemon=True).start()

    def stop(self):
        self._stopping.set()

    def ever(self, kind, component=None):
        return [item for item in [*self._seen[kind].values()] if component in (None, label(item, COMPONENT))]

    def present(self, kind, component=None):
        return [item for item in self.ever(kind, component) if not is_leaving(item)]

    def _follow(self, kind):
        seen, path = self._seen[kind], Reference(kind, self._tenant.namespace).path
        while not self._stopping.wait(0.1):
            with contextlib.suppress(LocalError, ValueError):
                for uid in seen.keys() - {item["metadata"]["uid"] for item in self._tenant.list(kind)}:
                    seen[uid]["metadata"].setdefault("deletionTimestamp", now())
                for change, item in self._tenant.api.watch(path):
                    if change == "DELETED":
                        item["metadata"].setdefault("deletionTimestamp", now())
                    seen[item["metadata"]["uid"]] = item
