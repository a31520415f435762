"""Every pod that the chart and the operator make: who can reach it, and what it can reach."""

import functools
import json
import os
import subprocess

import pytest
import yaml

from llm_operator.api import LLMBatchJob, LLMDeployment, LLMEngine, labels
from llm_operator.api.facts import InspectedModel
from llm_operator.api.schema import API_VERSION
from llm_operator.api.settings import VARIABLE, Platform
from llm_operator.local.downloads.binaries import programs
from llm_operator.local.installation import chart
from llm_operator.manifests.batch_job import batch_job
from llm_operator.manifests.jobs import removal_job
from llm_operator.manifests.preview import all_objects
from llm_operator.planning.planner import make_plan
from tests.support.cluster import require_cluster
from tests.support.deployments import manifest, request_for
from tests.support.fleets import whole
from tests.support.network import Pod, admits, pods_of

OPENAI, ADMIN, TRITON_METRICS, RANDOM = 8080, 8081, 8002, 40000
SERVICE = {OPENAI, 8000, 8001}
PORTS = {*SERVICE, ADMIN, TRITON_METRICS, RANDOM}
JOBS = {"inspect", "adapter", "fetch", "quantize", "build", "evaluate", "evict", "batch"}
CHAT = {
    "engine.quantization.format": "fp8",
    "store.uri": "s3://engines",
    "rollout.gate": {"dataset": {"uri": "pvc://data/eval.jsonl"}, "minScore": 0.5},
}
MONITORING = {"namespace": "monitoring", "podLabels": {"app": "prometheus"}, "ports": [ADMIN, TRITON_METRICS]}
OUTSIDERS = {
    "team/app": Pod("team", {"app": "ui"}),
    "apps/ui": Pod("apps", {"app": "ui"}),
    "apps/other": Pod("apps", {"app": "other"}),
    "monitoring/prometheus": Pod("monitoring", {"app": "prometheus"}),
    "rival/prometheus": Pod("rival", {"app": "prometheus"}),
}


def deployed(platform, namespace, name, edits, model="llama-3.1-8b"):
    request = request_for(
        edits, model, [whole("a", group=8), whole("b", group=8)], has_leader_worker_set=True
    )
    content = manifest(edits) | {"metadata": {"name": name, "namespace": namespace}}
    inspected = InspectedModel(content="a" * 40, facts=request.facts)
    return all_objects(LLMDeployment.from_json(content), inspected, make_plan(request), platform)


def tenant(platform, namespace, edits=None):
    """A pod of every kind. `edits` are for the deployment `chat`."""
    chat = deployed(platform, namespace, "chat", CHAT | (edits or {}))
    engine = LLMEngine.from_json(next(each for each in chat if each["kind"] == "LLMEngine"))
    files = {"uri": "pvc://data/requests"}
    batch = LLMBatchJob.from_json(
        {
            "apiVersion": API_VERSION,
            "kind": "LLMBatchJob",
            "metadata": {"name": "questions", "namespace": namespace},
            "spec": {"deployment": "chat", "input": files, "output": {"uri": "pvc://data/answers"}},
        }
    )
    return [
        *chat,
        removal_job("evict", engine, platform, 1, set(), 0, None),
        batch_job(batch, platform, "questions", None),
        *deployed(platform, namespace, "tuned", {"adapters": [{"name": "a", "uri": "hf://org/a"}]}),
        *deployed(platform, namespace, "large", {}, "llama-3.1-405b"),
    ]


@functools.cache
def release(values):
    """The chart's objects, and the settings that it gives the controller."""
    require_cluster()
    command = [
        programs(print) / "conda/bin/helm",
        "template",
        "llm",
        chart(),
        "--namespace=platform",
        "--values=-",
    ]
    environment = os.environ | {"KUBECONFIG": os.devnull}
    text = subprocess.run(
        command, input=values, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    objects = [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]
    variables = (each for _, pod in pods_of(objects) for each in pod["spec"]["containers"][0].get("env", []))
    return objects, Platform.from_json(
        json.loads(next(e["value"] for e in variables if e["name"] == VARIABLE))
    )


class Network:
    """Two tenants with the same names. A pod is NAMESPACE/COMPONENT or NAMESPACE/DEPLOYMENT/COMPONENT."""

    def __init__(self, values=None, edits=None, namespace="team"):
        own, platform = release(json.dumps(values or {}))
        self.objects = [*own, *tenant(platform, namespace, edits), *tenant(platform, "rival")]
        self.pods = dict(OUTSIDERS)
        for place, template in pods_of(self.objects):
            found = template["metadata"]["labels"]
            name = "/".join(filter(None, (place, found.get(labels.DEPLOYMENT), found[labels.COMPONENT])))
            self.pods[name] = Pod(place, found)
        self.pods["rival/gateway"] = Pod(
            "rival", self.pods.get("platform/gateway", OUTSIDERS["apps/ui"]).labels
        )
        self.pods["rival/controller"] = Pod("rival", self.pods["platform/controller"].labels)

    def callers(self, target):
        """The ports that each other pod can reach."""
        reached = {
            name: {port for port in PORTS if admits(self.objects, pod, self.pods[target], port)}
            for name, pod in self.pods.items()
            if name != target
        }
        return {name: ports for name, ports in reached.items() if ports}


OURS = {"platform/gateway": {OPENAI, ADMIN}, "platform/controller": {ADMIN}, "team/batch": {OPENAI}}
OF_CHAT = OURS | {"team/chat/evaluate": {OPENAI}}


@pytest.mark.cluster
def test_only_the_gateway_the_controller_and_the_namespaces_jobs_reach_a_server():
    network = Network()
    assert network.callers("team/chat/server") == OF_CHAT
    assert network.callers("team/tuned/server") == OURS


@pytest.mark.cluster
def test_the_pods_of_a_group_reach_each_other_on_every_port():
    network = Network()
    assert network.callers("team/large/server") == OURS | {"team/large/worker": PORTS}
    assert network.callers("team/large/worker") == {
        "platform/controller": {ADMIN},
        "team/large/server": PORTS,
    }


@pytest.mark.cluster
def test_only_the_controller_reaches_a_job():
    network = Network()
    jobs = [name for name in network.pods if name.startswith("team/") and name.rpartition("/")[2] in JOBS]
    assert {name.rpartition("/")[2] for name in jobs} == JOBS
    assert [name for name in jobs if network.callers(name) != {"platform/controller": {ADMIN}}] == []


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("peer", "added"),
    [
        ({"podLabels": {"app": "ui"}}, {"team/app": SERVICE}),
        ({"namespace": "apps"}, {"apps/ui": SERVICE, "apps/other": SERVICE}),
        ({"namespace": "apps", "podLabels": {"app": "ui"}, "ports": [8001]}, {"apps/ui": {8001}}),
    ],
)
def test_a_deployments_peer_reaches_that_deployment_alone(peer, added):
    network = Network(edits={"peers": [peer]})
    assert network.callers("team/chat/server") == OF_CHAT | added
    assert network.callers("team/tuned/server") == OURS


@pytest.mark.cluster
def test_the_platforms_peer_reads_the_metrics_of_every_server_and_of_the_gateway():
    network = Network({"platform": {"networkPolicies": {"peers": [MONITORING, {"namespace": "apps"}]}}})
    added = {"monitoring/prometheus": {ADMIN, TRITON_METRICS}, "apps/ui": SERVICE, "apps/other": SERVICE}
    assert network.callers("team/chat/server") == OF_CHAT | added
    assert network.callers("team/tuned/server") == OURS | added
    readers = {name for name, ports in network.callers("platform/gateway").items() if ADMIN in ports}
    assert readers == {"monitoring/prometheus", "platform/controller", "platform/agent", "platform/valkey"}


@pytest.mark.cluster
def test_tenants_reach_the_gateways_api_and_not_its_metrics():
    network = Network()
    assert network.callers("platform/gateway") == {
        name: PORTS if pod.namespace == "platform" else {OPENAI}
        for name, pod in network.pods.items()
        if name != "platform/gateway"
    }


@pytest.mark.cluster
def test_without_a_gateway_the_own_namespace_may_call():
    network = Network({"gateway": {"enabled": False}})
    own = {name for name in network.pods if name.startswith("team/")} - {"team/chat/server"}
    assert network.callers("team/chat/server") == dict.fromkeys(own, SERVICE) | {
        "platform/controller": {ADMIN}
    }


@pytest.mark.cluster
def test_other_pods_stay_open_even_with_deployments_in_the_releases_namespace():
    assert Network().callers("team/app")["apps/ui"] == PORTS
    network = Network(namespace="platform")
    assert network.callers("platform/controller")["apps/ui"] == PORTS
    assert network.callers("platform/gateway")["apps/ui"] == {OPENAI}


@pytest.mark.cluster
def test_the_chart_can_turn_all_policies_off():
    network = Network({"platform": {"networkPolicies": {"enabled": False}}})
    assert "NetworkPolicy" not in {each["kind"] for each in network.objects}


@pytest.mark.parametrize("edits", [{}, {"serviceAccountName": "models"}])
def test_no_pod_gets_a_token_or_anything_of_its_node(edits):
    templates = [template for _, template in pods_of(tenant(Platform(), "team", edits))]
    assert {each["metadata"]["labels"][labels.COMPONENT] for each in templates} == {*JOBS, "server", "worker"}
    for pod in (each["spec"] for each in templates):
        assert pod["automountServiceAccountToken"] is False
        assert not pod.keys() & {"hostNetwork", "hostPID", "hostIPC"}
        shown = [item for volume in pod["volumes"] for item in volume.get("downwardAPI", {}).get("items", [])]
        assert all(item["fieldRef"]["fieldPath"].startswith("metadata.annotations[") for item in shown)
        kinds = {kind for volume in pod["volumes"] for kind in volume.keys() - {"downwardAPI"}}
        assert kinds <= {"name", "emptyDir", "persistentVolumeClaim"}


def test_a_container_that_asks_for_no_gpu_is_shown_none():
    pods = (template["spec"] for _, template in pods_of(tenant(Platform(), "team")))
    seen = {
        (
            any(name.startswith("nvidia.com/") for name in container["resources"]["limits"]),
            next(
                (each["value"] for each in container["env"] if each["name"] == "NVIDIA_VISIBLE_DEVICES"), None
            ),
        )
        for pod in pods
        for container in (*pod.get("initContainers", []), *pod["containers"])
    }
    assert seen == {(True, None), (False, "void")}
