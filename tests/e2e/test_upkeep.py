"""A full cluster, suspension, retention, upgrades and restores, on the GPU path."""

import dataclasses
import json

import pytest

from llm_operator.local import installation
from tests.e2e.test_gpu_path import SLICE, assert_answers, wait_until_the_build_is_held
from tests.standins.nodes import NODES
from tests.support.statuses import conditions_of

pytest_plugins = ["tests.standins.fixtures"]


def stored_entries(tenant):
    store = tenant.cluster.claim_path("llm-engines", tenant.namespace)
    return sorted(entry.parent.name for entry in store.glob("*/*/*/*") if any(entry.iterdir()))


def controller_writes(cluster):
    """The passes and the writes of all replicas."""
    pods = cluster.list("pods", "llm-operator", "app.kubernetes.io/component=controller")
    pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    paths = [
        f"/api/v1/namespaces/llm-operator/pods/{pod['metadata']['name']}:8080/proxy/metrics" for pod in pods
    ]
    samples = [
        line.split() for path in paths for line in cluster.api().call("GET", path).decode().splitlines()
    ]
    passes = sum(float(line[-1]) for line in samples if line[0].startswith("llm_operator_reconciles_total"))
    return passes, sum(
        float(line[-1]) for line in samples if line[0].startswith("llm_operator_api_writes_total")
    )


def uids(pods):
    return [pod["metadata"]["uid"] for pod in pods]


@pytest.mark.alone
@pytest.mark.long
def test_p8_an_update_and_a_rebuild_finish_on_a_cluster_with_one_gpu(tenant, llama, smollm):
    labels, resources = NODES["node-1"]
    try:
        tenant.cluster.give_gpus("node-1", labels, {SLICE: 1})
        tenant.apply("chat", llama)
        tenant.wait_for("chat")
        tenant.edit("chat", {"serving": {"maxQueue": 1}})
        tenant.wait_for("chat", "Unschedulable", "set spec.rollout.strategy to Recreate")
        assert_answers(tenant, "chat", smollm)

        tenant.edit("chat", {"rollout": {"strategy": "Recreate"}})
        before = tenant.wait_for("chat")["status"]["engine"]
        tenant.edit("chat", {"engine": {"maxBatchSize": 32}, "gpu": {"migProfile": "3g.40gb"}})
        assert tenant.wait_for("chat")["status"]["engine"] != before
        assert_answers(tenant, "chat", smollm)
    finally:
        tenant.cluster.give_gpus("node-1", labels, resources)


def test_an_evicted_build_uses_up_no_attempt_and_unused_entries_go(tenant, llama, standins):
    standins.hold_builds(tenant.namespace)
    tenant.apply("chat", llama | {"replicas": 0, "store": {"retentionSeconds": 1}})
    wait_until_the_build_is_held(tenant)
    name = tenant.pods("build")[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    tenant.api.call("POST", f"/api/v1/namespaces/{tenant.namespace}/pods/{name}/eviction", eviction)
    tenant.wait_for("chat", "Interrupted")
    standins.release(tenant.namespace)
    tenant.wait_for("chat", "ScaledToZero")
    (engine,) = tenant.list("LLMEngine")
    assert engine["status"]["build"].get("failures", 0) == 0

    tenant.edit("chat", {"engine": {"maxBatchSize": 32}})
    tenant.wait_for("chat", "ScaledToZero")
    tenant.wait_until(lambda: len(tenant.list("LLMEngine")) == 1, "the first engine to go")
    assert stored_entries(tenant) == ["engines", "weights"]
    tenant.kubectl("delete", "llm", "chat")
    tenant.wait_until(lambda: not any(map(tenant.list, ("LLMEngine", "Job", "Pod"))), "everything to go")
    assert stored_entries(tenant) == []


def test_a_suspended_or_restored_deployment_comes_back_without_a_gpu_job(tenant, llama, smollm):
    tenant.apply("chat", llama)
    ready = tenant.wait_for("chat")
    tenant.apply("chat", llama)
    assert tenant.get("LLMDeployment", "chat") == ready

    tenant.edit("chat", {"suspend": True})
    tenant.wait_for("chat", "Suspended")
    # A pod that has ended holds no GPU, and its object goes a moment later.
    servers = tenant.list("Pod", "app.kubernetes.io/component=server")
    assert {pod["status"]["phase"] for pod in servers} <= {"Succeeded", "Failed"}

    backup = [
        {key: item[key] for key in ("apiVersion", "kind", "spec")}
        | {"metadata": {key: item["metadata"][key] for key in ("name", "labels") if key in item["metadata"]}}
        for item in (*tenant.list("LLMEngine"), ready)
    ]
    tenant.kubectl("delete", "llm,llmengine", "--all", "--cascade=foreground")
    tenant.cluster.apply(backup, tenant.namespace)
    assert tenant.wait_for("chat")["status"]["engine"] == ready["status"]["engine"]
    assert len(tenant.jobs_ever("build")) == 1
    assert_answers(tenant, "chat", smollm)


@pytest.mark.alone
@pytest.mark.long
def test_another_operator_image_writes_one_condition_and_changes_no_key(tenant, llama):
    tenant.apply("chat", llama)
    before, pods = tenant.wait_for("chat")["status"], uids(tenant.pods("server"))
    tenant.cluster._load(dataclasses.replace(installation.operator_image(), name="llm-operator:next"))
    try:
        tenant.cluster.install_chart("--set=image.tag=next")
        outdated = tenant.wait_until(
            lambda: conditions_of(tenant.get("LLMDeployment", "chat")).get("PodsUpToDate"), "the condition"
        )
        assert (outdated["status"], outdated["reason"]) == ("False", "PodsOutdated")
        tenant.wait_until(lambda: controller_writes(tenant.cluster)[0] >= 2, "a pass over both resources")
        assert controller_writes(tenant.cluster)[1] == 1
        tenant.apply("newer", llama | {"replicas": 0})
        newer = tenant.wait_for("newer", "ScaledToZero")["status"]
        assert "llm-operator:next" in json.dumps(tenant.get("Deployment", newer["revision"]))
        assert newer["engine"] == before["engine"]
        after = tenant.wait_for("chat")["status"]
        after["conditions"].remove(outdated)
        assert (after, uids(tenant.pods("server"))) == (before, pods)
    finally:
        tenant.cluster.install_chart("--reset-values")
