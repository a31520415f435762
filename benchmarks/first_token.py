"""Seconds from `kubectl apply` to the first token with a cached engine, as a ratio to the same pod applied by hand.

python -m benchmarks.first_token    # from the repository's root; exits with 1 if the target is missed
"""

import argparse
import contextlib
import http.client
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import yaml

from tests.support.cluster import ClusterUnderTest, new_namespace
from tests.support.tenant import Tenant

TARGET = 1.5
MANIFEST = yaml.safe_load((Path(__file__).parents[1] / "examples/quickstart.yaml").read_text())
NAME = MANIFEST["metadata"]["name"]
QUESTION = {
    "model": NAME,
    "messages": [{"role": "user", "content": "Hello"}],
    "max_tokens": 4,
    "stream": True,
}
ASK_SECONDS, LONGEST_SECONDS = 0.05, 180


@contextlib.contextmanager
def local_cluster():
    """LLM_OPERATOR_TEST_CLUSTER names a running one to use, as for the tests."""
    if directory := os.environ.get("LLM_OPERATOR_TEST_CLUSTER"):
        yield ClusterUnderTest(directory)
        return
    if reason := ClusterUnderTest.why_unavailable():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as directory:
        cluster = ClusterUnderTest(directory)
        cluster.up(keep=False)
        try:
            cluster.install_chart()
            yield cluster
        finally:
            cluster.down()


def by_hand(tenant):
    """The serving pod and its Service, with labels that the controller does not watch."""
    (workload,) = tenant.list("Deployment")
    head = {"apiVersion": "v1", "metadata": {"name": NAME, "labels": {"app": NAME}}}
    ports = tenant.get("Service", NAME)["spec"]["ports"]
    # They say who may call the pod, and the controller would not write them for this one.
    (served,) = tenant.pods("server")
    metadata = head["metadata"] | {"annotations": served["metadata"]["annotations"]}
    return [
        head | {"kind": "Pod", "metadata": metadata, "spec": workload["spec"]["template"]["spec"]},
        head | {"kind": "Service", "spec": {"selector": {"app": NAME}, "ports": ports}},
    ]


def gives_a_token(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/chat/completions", json.dumps(QUESTION), headers)
        events = (line.removeprefix(b"data: ") for line in connection.getresponse())
        chunks = (json.loads(event) for event in events if event.startswith(b"{"))
        return any(choice["delta"].get("content") for chunk in chunks for choice in chunk.get("choices", []))
    return False


def timed(tenant, objects):
    port = tenant.cluster.forward(f"{NAME}.{tenant.namespace}.svc.cluster.local", 80)
    started = time.perf_counter()
    tenant.cluster.apply(objects, tenant.namespace)
    while not gives_a_token(port):
        assert time.perf_counter() < started + LONGEST_SECONDS, tenant.cluster.describe(tenant.namespace)
        time.sleep(ASK_SECONDS)
    return time.perf_counter() - started


def clear(tenant):
    """Only the engine stays, with its store and its finished Jobs."""
    tenant.kubectl("delete", "llmdeployments,pods,services", NAME, "--ignore-not-found")

    def is_clear():
        ended = all(pod["status"]["phase"] == "Succeeded" for pod in tenant.list("Pod"))
        return ended and not tenant.list("Service")

    tenant.wait_until(is_clear, "the pods to end")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with local_cluster() as cluster, new_namespace(cluster) as namespace:
        tenant = Tenant(cluster, namespace)
        cluster.apply(MANIFEST, namespace)
        commit = tenant.wait_for(NAME, timeout=600)["status"]["model"]["content"]
        pinned = MANIFEST["spec"] | {"model": MANIFEST["spec"]["model"] | {"revision": commit}}
        contestants = {
            "Pod and Service by hand": by_hand(tenant),
            "`LLMDeployment` that names a commit": MANIFEST | {"spec": pinned},
            "`LLMDeployment` that follows a branch": MANIFEST,
        }
        runs = {name: [] for name in contestants}
        for number in range(options.rounds):
            for name in reversed(runs) if number % 2 else runs:
                clear(tenant)
                runs[name].append(timed(tenant, contestants[name]))
                print(f"{name}: {runs[name][-1]:.1f} s", file=sys.stderr)
        assert len(tenant.jobs_ever("build")) == 1, "the engine was built again"
    by_hand_seconds, *own_seconds = map(statistics.median, runs.values())
    print(
        "| Applied | Seconds to the first token | Range of the rounds | Ratio | Target |\n|---|---|---|---|---|"
    )
    for name, seconds in runs.items():
        median, spread = statistics.median(seconds), f"{min(seconds):.1f} to {max(seconds):.1f}"
        ratio = median / by_hand_seconds
        verdict = f"at most {TARGET}{': missed' * (ratio > TARGET)}" if "LLMDeployment" in name else ""
        print(f"| {name} | {median:.1f} | {spread} | {ratio:.2f} | {verdict} |")
    return int(max(own_seconds) > TARGET * by_hand_seconds)


if __name__ == "__main__":
    sys.exit(main())
