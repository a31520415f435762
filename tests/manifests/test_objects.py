import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from llm_operator.api.quantities import parse_quantity
from tests.support.deployments import FLEET, container_of, objects_for, pod_of, variables_of

IMAGE = "nvcr.io/nvidia/tritonserver:{}-trtllm-python-py3"
NAMES = st.from_regex(r"[a-z]([-a-z0-9]{0,60}[a-z0-9])?", fullmatch=True)
DRIVER = {"key": "nvidia.com/cuda.driver-version.major", "operator": "Gt", "values": ["579"]}
LINKED = {"key": "llmoperator.dev/nvlink-group", "operator": "Gt", "values": ["3"]}


def engine_mount(objects):
    mounts = container_of(objects["Deployment"], "server")["volumeMounts"]
    return next(mount for mount in mounts if mount["name"] == "store")


def test_p1_pods_mount_only_the_engine_that_their_image_built():
    first, second = (objects_for({"image": IMAGE.format(tag)}) for tag in ("26.06", "26.07"))
    assert first["build"]["metadata"]["name"] != second["build"]["metadata"]["name"]
    assert engine_mount(first) != engine_mount(second)
    for objects in (first, second):
        build, key = container_of(objects["build"], "build"), objects["LLMEngine"]["spec"]["key"]
        assert build["image"] == container_of(objects["Deployment"], "server")["image"]
        assert (
            json.loads(variables_of(build)["LLM_LAUNCH_SPEC"])["output"]["entry"] == f"/store/engines/{key}"
        )
        assert engine_mount(objects)["subPath"] == f"default/default/engines/{key}"
        assert engine_mount(objects)["readOnly"]


def test_p3_a_build_asks_for_more_host_memory_than_the_weights():
    objects = objects_for({"gpu.tensorParallel": 2}, "codellama-34b")
    requests = container_of(objects["build"], "build")["resources"]["requests"]
    assert parse_quantity(requests["memory"]) > 128 * 2**30
    assert requests["nvidia.com/gpu"] == "1"


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(NAMES)
@example("a" * 62)
@example("a" * 31 + "-" + "b" * 30)
def test_p14_names_that_differ_in_the_last_character_get_valid_and_distinct_children(stem):
    edits = {"autoscaling.maxReplicas": 2, "model.uri": f"hf://org/_{stem.upper()}.7B"}
    first, second = (objects_for(edits, name=stem + last) for last in "12")
    for each in first.values():
        assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", each["metadata"]["name"])
        for value in each["metadata"]["labels"].values():
            assert re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value)
    shared = {role for role in first if first[role]["metadata"]["name"] == second[role]["metadata"]["name"]}
    assert shared == {"PersistentVolumeClaim", "LLMEngine", "fetch", "build"}
    assert first["Service"]["spec"]["selector"] != second["Service"]["spec"]["selector"]


def test_the_kubelet_expands_nothing_in_a_users_text():
    objects = objects_for({"pod.env": [{"name": "A", "value": "$(HOME) $$"}]})
    assert variables_of(container_of(objects["Deployment"], "server"))["A"] == "$$(HOME) $$$$"


def test_jobs_opt_out_of_istio_and_service_ports_name_their_protocol():
    objects = objects_for({"build.labels": {"sidecar.istio.io/inject": "true"}})
    for step in ("inspect", "fetch", "build"):
        assert objects[step]["spec"]["template"]["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    ports = {port["port"]: port["appProtocol"] for port in objects["Service"]["spec"]["ports"]}
    assert ports == {80: "http", 8000: "http", 8001: "grpc"}


def test_only_the_build_and_the_server_take_gpus():
    objects = objects_for(model="llama-3.1-70b")
    taken = {
        container["name"]: count
        for role in ("inspect", "fetch", "build", "Deployment")
        for container in pod_of(objects[role])["containers"]
        if (count := container["resources"]["limits"].get("nvidia.com/gpu"))
    }
    assert taken == {"build": "1", "server": "4"}


def test_a_split_model_requires_nvlink_where_there_is_some_and_else_prefers_it():
    linked, unlinked = (objects_for(model="llama-3.1-70b", nodes=nodes) for nodes in (FLEET, FLEET[2:]))
    required = pod_of(linked["Deployment"])["affinity"]["nodeAffinity"]
    (term,) = required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert LINKED in term["matchExpressions"]
    build = pod_of(linked["build"])["affinity"]["nodeAffinity"]
    assert "nvlink" not in json.dumps(build["requiredDuringSchedulingIgnoredDuringExecution"])
    preference = {"weight": 100, "preference": {"matchExpressions": [LINKED]}}
    rules = pod_of(unlinked["Deployment"])["affinity"]["nodeAffinity"]
    assert rules.pop("preferredDuringSchedulingIgnoredDuringExecution") == [preference]
    assert "nvlink" not in json.dumps(rules)


def test_pods_stay_off_nodes_whose_driver_is_too_old_for_the_image():
    objects = objects_for({"engine.quantization.format": "fp8"})
    for role in ("quantize", "build", "Deployment"):
        rules = pod_of(objects[role])["affinity"]["nodeAffinity"]
        (term,) = rules["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        assert DRIVER in term["matchExpressions"]


def test_a_build_asks_for_its_scratch_on_the_node_or_as_a_volume():
    on_node, on_volume = (
        objects_for(edits, "llama-3.1-70b") for edits in ({}, {"build.scratch.storageClassName": "fast"})
    )
    requests = [
        container_of(each["build"], "build")["resources"]["requests"] for each in (on_node, on_volume)
    ]
    (volume,) = (each["ephemeral"] for each in pod_of(on_volume["build"])["volumes"] if "ephemeral" in each)
    claimed = volume["volumeClaimTemplate"]["spec"]["resources"]["requests"]["storage"]
    assert parse_quantity(claimed) >= parse_quantity(requests[0]["ephemeral-storage"]) > 141e9
    assert "ephemeral-storage" not in requests[1]


def test_a_pvc_that_holds_both_model_and_store_is_one_volume_and_builds_see_only_the_store():
    objects = objects_for({"model.uri": "pvc://data/llama", "store.uri": "pvc://data/store"})
    assert len([each for each in pod_of(objects["fetch"])["volumes"] if "persistentVolumeClaim" in each]) == 1
    mounts = container_of(objects["build"], "build")["volumeMounts"]
    assert [mount["subPath"] for mount in mounts if mount["name"] == "store"] == ["store/default/default"]


@pytest.mark.parametrize("part", ["requests", "limits"])
@pytest.mark.parametrize("amount", ["1Gi", "1Ti"])
def test_a_chosen_amount_never_leaves_the_request_above_the_limit(part, amount):
    amounts = container_of(objects_for({f"build.resources.{part}.memory": amount})["build"], "build")[
        "resources"
    ]
    assert amounts[part]["memory"] == amount
    assert parse_quantity(amounts["requests"]["memory"]) <= parse_quantity(amounts["limits"]["memory"])


def test_a_quota_on_cpu_limits_can_be_met_by_every_container():
    limit = {"limits": {"cpu": 8}}
    objects = objects_for({"build.resources": limit, "pod.resources": {"server": limit, "frontend": limit}})
    for role in ("inspect", "fetch", "build", "Deployment"):
        pod = pod_of(objects[role])
        assert all(
            "cpu" in each["resources"]["limits"] for each in pod["containers"] + pod.get("initContainers", [])
        )


def test_jobs_that_are_sent_to_gpu_nodes_tolerate_them():
    fetch = pod_of(objects_for({"build.nodeSelector": {"nvidia.com/mig.strategy": "mixed"}})["fetch"])
    assert [each["key"] for each in fetch["tolerations"]] == ["nvidia.com/gpu"]
