"""One new namespace in the cluster that the user named, reached through the user's kubectl."""

import contextlib
import json
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from llm_operator.api import labels
from llm_operator.local.components.boot import RESTRICTED
from llm_operator.local.run_manifest import readiness_of
from llm_operator.local.subprocesses import LocalError, run, wait_for
from tests.support.cluster import restricted_pod

CLIENT = Path(__file__).with_name("client.py").read_text()


class Target:
    def __init__(self, kubeconfig, context, patience):
        self.namespace, self._patience = f"llm-gpu-test-{uuid.uuid4().hex[:8]}", patience
        self._command = ["kubectl", f"--kubeconfig={kubeconfig}", f"--context={context}"]
        self._command += [f"--namespace={self.namespace}"]
        # Those that were ever seen, by name.
        self.jobs = {}

    def kubectl(self, *arguments, stdin=""):
        return run([*self._command, *arguments], stdin=stdin)

    def apply(self, *objects):
        self.kubectl(
            "apply", "--filename=-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def servers(self):
        return self.get("pods", f"--selector={labels.COMPONENT}=server")["items"]

    @contextlib.contextmanager
    def own_namespace(self):
        metadata = {"name": self.namespace, "labels": RESTRICTED}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        try:
            yield
        finally:
            print(f"\nRemoving the namespace {self.namespace}")
            # Left to the namespace, these would stay, and hold GPUs, for half of their pods' grace period.
            with contextlib.suppress(LocalError):
                self.kubectl(
                    "delete", "llmdeployments,llmengines", "--all", "--cascade=foreground", "--timeout=5m"
                )
            self.kubectl("delete", "namespace", self.namespace, "--timeout=15m")

    def serve(self, deployment):
        """Applies it, shows its progress, and returns its status once it is ready."""
        self.apply(deployment)
        name, deadline, shown = deployment["metadata"]["name"], time.monotonic() + self._patience, None
        while True:
            resource = self.get("llmdeployment", name)
            self.jobs |= {job["metadata"]["name"]: job for job in self.get("jobs")["items"]}
            if (now := readiness_of(resource)) and now != shown:
                print(f"\n{time.strftime('%X')} {now.phase}: {now.message}", end="")
                shown = now
            if now and now.ready:
                return resource["status"]
            if (now and now.stalled) or time.monotonic() > deadline:
                pytest.fail(f"{name} is not ready.\n{self._describe(resource)}", pytrace=False)
            time.sleep(1)

    def _describe(self, resource):
        """The namespace is about to go, and the evidence with it."""
        parts = [
            json.dumps(resource.get("status", "No status: does the operator serve all namespaces?"), indent=2)
        ]
        logs = ["logs", f"--selector={labels.MANAGED_BY}={labels.MANAGER}", "--all-containers", "--prefix"]
        for question in (
            ["get", "pods", "--output=wide"],
            ["events"],
            [*logs, "--tail=60", "--ignore-errors"],
        ):
            with contextlib.suppress(LocalError):
                parts.append(self.kubectl(*question))
        return "\n".join(parts)

    def start_client(self, name):
        """A pod of the operator's image, which the deployment names as a peer."""
        server = self.servers()[0]["spec"]
        (image,) = (each["image"] for each in server["containers"] if each["name"] == "frontend")
        like_server = {
            key: server.get(key) for key in ("imagePullSecrets", "serviceAccountName", "tolerations")
        }
        amounts = {"cpu": "500m", "memory": "256Mi"}
        container = {"resources": {"requests": amounts, "limits": amounts}}
        pod = restricted_pod("client", ["sleep", "infinity"], image=image, container=container, **like_server)
        self.apply(pod)
        self.kubectl("wait", "pod/client", "--for=condition=Ready", "--timeout=10m")
        wait_for("a first answer through the Service", lambda: self.ask("completion", name) is not None)

    def _client(self, *arguments):
        return ["exec", "--stdin", "client", "--container=main", "--", "python3", "-c", CLIENT, *arguments]

    def ask(self, way, name):
        return json.loads(self.kubectl(*self._client(way, name)))

    @contextlib.contextmanager
    def load(self, name):
        """Yields a dictionary that afterwards counts the `answers` and the `failures`."""
        command, outcomes = [*self._command, *self._client("load", name)], {}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
            try:
                assert client.stdout.readline() == "started\n"
                yield outcomes
            finally:
                client.stdin.close()
                printed = client.stdout.read()
        outcomes |= json.loads(printed)
