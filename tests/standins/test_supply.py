"""On the cluster, a stand-in has the GPUs that its pod asked for, on the node that the scheduler chose."""

import json

import pytest

from llm_operator.local.subprocesses import wait_for
from tests.standins.image import IMAGE, OLDER_IMAGE, TENSORRT_VERSIONS
from tests.standins.nodes import H100, NODES
from tests.standins.supply import Standins
from tests.support.cluster import restricted_pod

pytest_plugins = ["tests.standins.fixtures"]

REPORT = """
import json, sys
sys.path.insert(0, "/opt/standin")
from nvidia_standin import machine
print(json.dumps(machine.gpus() | {"tensorrt": machine.tensorrt_version()}))
"""
CARD = {"product": H100, "computeCapability": 90}


@pytest.mark.parametrize(
    ("image", "limits", "selector", "node", "expected"),
    [
        (
            IMAGE,
            {"nvidia.com/mig-3g.40gb": 1},
            {},
            "node-1",
            CARD | {"migProfile": "3g.40gb", "memoryMiB": 40320, "count": 1},
        ),
        (
            OLDER_IMAGE,
            {"nvidia.com/gpu": 4},
            {"llmoperator.dev/nvlink-all": "true"},
            "node-2",
            CARD | {"migProfile": None, "memoryMiB": 81559, "count": 4},
        ),
        (IMAGE, {}, {"llmoperator.dev/nvlink-group": "1"}, "node-3", {"count": 0}),
    ],
)
def test_a_pod_gets_the_gpus_of_its_limits(
    bare_gpu_cluster, namespace, image, limits, selector, node, expected
):
    cluster, name = bare_gpu_cluster, f"on-{node}"
    resources = {"resources": {"limits": limits}}
    cluster.apply(
        restricted_pod(
            name, ["python3", "-c", REPORT], image=image, container=resources, nodeSelector=selector
        ),
        namespace,
    )
    # Unlike kubectl, these calls have a time limit.
    api, path = cluster.api(), f"/api/v1/namespaces/{namespace}/pods/{name}"
    cluster.wait_until(
        lambda: api.call("GET", path)["status"]["phase"] in ("Succeeded", "Failed"), namespace=namespace
    )
    pod, log = api.call("GET", path), api.call("GET", f"{path}/log")
    assert (pod["status"]["phase"], pod["spec"]["nodeName"]) == ("Succeeded", node), log
    seen = json.loads(log)
    assert seen == expected | {"tensorrt": TENSORRT_VERSIONS[image], "faults": f"faults_{namespace}.json"}


def test_the_supply_outlasts_a_broken_watch_and_a_node_without_labels(tmp_path):
    def pod(node):
        container = {"resources": {"limits": {"nvidia.com/gpu": 2}}}
        return {
            "metadata": {"name": node, "namespace": "a"},
            "spec": {"nodeName": node, "containers": [container]},
        }

    class Api:
        watches = 0

        def watch(self, path):
            self.watches += 1
            if self.watches == 1:
                json.loads('{"type": "cut sho')
            return [("ADDED", pod("cleared")), ("ADDED", pod("node-2"))]

        def call(self, method, path):
            return {"metadata": {"labels": NODES["node-2"][0] if path.endswith("node-2") else {}}}

    supply = Standins(tmp_path)
    supply.watch(Api())
    try:
        wait_for("the pod's GPUs", (tmp_path / "node-2.json").exists, 10)
    finally:
        supply.stop()
    assert json.loads((tmp_path / "node-2.json").read_text())["count"] == 2
