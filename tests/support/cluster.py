"""The local cluster, with the verbs that tests need."""

import contextlib
import fcntl
import json
import os
import time
import uuid

import pytest

from llm_operator.api.schema import API_VERSION
from llm_operator.local.cluster import Cluster
from llm_operator.local.components.boot import RESTRICTED
from llm_operator.local.subprocesses import LocalError

OPERATOR_IMAGE = "llm-operator:0.1.0"
CPU_IMAGE = "llm-operator-cpu:1"


def require_cluster():
    """Skips where the cluster cannot start. CI must not pass that way."""
    if reason := Cluster.why_unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class ClusterUnderTest(Cluster):
    @contextlib.contextmanager
    def turn(self, purpose):
        """Excludes the other test processes that share this cluster."""
        with (self.directory / "logs" / f"{purpose}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def apply(self, objects, namespace=None):
        """Applies one object or a list of them; raises LocalError with the server's refusal."""
        items = [objects] if isinstance(objects, dict) else [*objects]
        document = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        self.kubectl("apply", "--filename=-", *_scope(namespace), stdin=document)

    def get(self, kind, name, namespace=None):
        found = self.kubectl("get", kind, name, "--ignore-not-found", "--output=json", *_scope(namespace))
        return json.loads(found) if found else None

    def list(self, kind, namespace=None, selector=""):
        found = self.kubectl("get", kind, f"--selector={selector}", "--output=json", *_scope(namespace))
        return json.loads(found)["items"]

    def wait_until(self, predicate, timeout=60, what="a condition", namespace=None):
        """Returns the predicate's first true result. A field that is not there yet counts as false."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                if last := predicate():
                    return last
            except (LookupError, TypeError, LocalError, OSError) as error:
                last = error
            if time.monotonic() > deadline:
                pytest.fail(f"waited {timeout} s for {what}; last saw {last!r}\n{self.describe(namespace)}")
            time.sleep(0.25)

    def describe(self, namespace=None):
        """What a person would look at first."""
        scope = _scope(namespace) or ["--all-namespaces"]
        questions = [
            ["get", "llmdeployments", *scope, "--output=jsonpath={range .items[*]}{.status}{'\\n'}{end}"],
            ["get", "pods", *scope, "--output=wide"],
            ["events", *scope, "--types=Warning"],
            ["logs", "--namespace=llm-operator", "deployment/llm-operator", "--tail=30"],
            ["logs", "--namespace=llm-operator", "deployment/llm-operator-gateway", "--tail=10"],
        ]
        answers = []
        for question in questions:
            try:
                answers.append(self.kubectl(*question)[-4000:])
            except LocalError as error:
                answers.append(str(error))
        return "\n".join(answers)

    def restart_controller(self):
        """Ends every replica with no time to finish a pass, and waits until a new one leads."""
        scope = ["--namespace=llm-operator", "--selector=app.kubernetes.io/component=controller"]
        self.kubectl("delete", "pod", *scope, "--grace-period=0", "--force")

        def is_led():
            self.kubectl("wait", "pod", *scope, "--for=condition=Ready")
            holder = self.get("lease", "llm-operator", "llm-operator")["spec"]["holderIdentity"]
            return holder and self.get("pod", holder, "llm-operator")

        self.wait_until(is_led, what="the controller")

    def give_gpus(self, node, labels, resources):
        """Replaces a node's GPU labels and resources, such as {"nvidia.com/gpu": 8}. Empty ones clear it."""
        api, path = self.api(), f"/api/v1/nodes/{node}"
        before = api.call("GET", path)
        old_labels = {name: None for name in before["metadata"]["labels"] if "kubernetes.io/" not in name}
        api.call("PATCH", path, {"metadata": {"labels": old_labels | {k: str(v) for k, v in labels.items()}}})
        offered = {name: None for name in before["status"]["capacity"] if "/" in name}
        offered |= {name: str(count) for name, count in resources.items()}
        api.call("PATCH", f"{path}/status", {"status": {"capacity": offered, "allocatable": offered}})


@contextlib.contextmanager
def new_namespace(cluster):
    api, name = cluster.api(), f"test-{uuid.uuid4().hex[:8]}"
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": RESTRICTED}})
    account = f"/api/v1/namespaces/{name}/serviceaccounts/default"
    cluster.wait_until(lambda: api.call("GET", account), what="the default ServiceAccount")
    yield name
    # A namespace's pods go first, and the rest only after half their grace period, which is minutes.
    with contextlib.suppress(LocalError):
        for plural in ("llmbatchjobs", "llmdeployments", "llmengines"):
            api.call("DELETE", f"/apis/{API_VERSION}/namespaces/{name}/{plural}")
    api.call("DELETE", f"/api/v1/namespaces/{name}")


def restricted_pod(name, command, *, image=OPERATOR_IMAGE, claim=None, container=None, **spec):
    """A pod that the `restricted` level admits, labelled app=NAME. A claim is mounted at /data."""
    volumes = [{"name": "tmp", "emptyDir": {}}]
    if claim:
        volumes.append({"name": "data", "persistentVolumeClaim": {"claimName": claim}})
    main = {
        "name": "main",
        "image": image,
        "command": command,
        "volumeMounts": [{"name": each["name"], "mountPath": f"/{each['name']}"} for each in volumes],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    identity = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "securityContext": identity,
            "containers": [main | (container or {})],
            "volumes": volumes,
            **spec,
        },
    }


def volume_claim(name, access="ReadWriteMany", **spec):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name},
        "spec": {"accessModes": [access], "resources": {"requests": {"storage": "1Gi"}}, **spec},
    }


def _scope(namespace):
    return [f"--namespace={namespace}"] if namespace else []
