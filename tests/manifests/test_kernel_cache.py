"""The key of stored kernels, and which containers of a pod can write them."""

import json

import pytest

from llm_operator.local.standalone import stable_workspace
from tests.support.deployments import container_of, objects_for, pod_of, variables_of

BUCKET = {"store.uri": "s3://team/store", "store.secretName": "s3"}


def workload(edits=None, backend="vllm", name="chat"):
    return objects_for({"backend": backend} | (edits or {}), name=name)["Deployment"]


def sidecar(made):
    return next((each for each in pod_of(made)["initContainers"] if each["name"] == "kernels"), None)


def entry(made):
    task = json.loads(variables_of(sidecar(made))["LLM_JOB_TASK"])
    return task["folder"], task["key"]


def writable(container):
    return {each["name"] for each in container["volumeMounts"] if not each.get("readOnly")}


@pytest.mark.parametrize("backend", ["tensorrt", "cpu"])
def test_a_built_engine_has_no_sidecar(backend):
    assert sidecar(workload(backend=backend)) is None


@pytest.mark.parametrize("backend", ["vllm", "pytorch"])
@pytest.mark.parametrize("edits", [{}, BUCKET])
def test_the_containers_that_handle_requests_can_write_nothing_that_the_sidecar_stores_or_runs(
    backend, edits
):
    made = workload(edits, backend)
    helper = sidecar(made)
    assert helper["restartPolicy"] == "Always"
    assert writable(helper) == {"kernels", "kernels-tmp", *([] if edits else ["store"])}
    for container in pod_of(made)["containers"]:
        assert writable(container).isdisjoint(writable(helper))
        assert not [each for each in container["volumeMounts"] if each["name"].startswith("secret")]
    stored = [each["mountPath"] for each in helper["volumeMounts"] if each["name"] == "store"]
    assert stored == ([] if edits else [entry(made)[0].removesuffix("/kernels")])
    config = json.loads(variables_of(container_of(made, "frontend"))["LLM_FRONTEND_CONFIG"])
    assert config["kernelGate"]["nodes"] == 1
    spec = json.loads(variables_of(container_of(made, "server"))["LLM_LAUNCH_SPEC"])
    assert spec["env"]["HOME"] == spec["kernels"]["folders"]["caches"]


@pytest.mark.parametrize("backend", ["vllm", "pytorch"])
@pytest.mark.parametrize(
    ("edits", "reused"),
    [
        (
            {"replicas": 3, "serving.maxQueue": 7, "serving.modelNames": ["alias"], "pod.labels": {"a": "b"}},
            True,
        ),
        ({"serving.cudaGraphs": False}, False),
        ({"serving.chunkedPrefill": False}, False),
        ({"pod.env": [{"name": "VLLM_USE_DEEP_GEMM", "value": "0"}]}, False),
        ({"engine.maxSeqLen": 4096}, False),
        ({"gpu.tensorParallel": 2}, False),
        ({"model.uri": "hf://org/other"}, False),
    ],
)
def test_the_key_covers_what_the_server_is_told_and_nothing_else(backend, edits, reused):
    assert (entry(workload(edits, backend, "other")) == entry(workload({}, backend))) == reused


def test_serve_has_the_same_paths_at_each_start_unless_another_server_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with stable_workspace() as first, stable_workspace() as beside:
        assert first != beside
        assert first.root.startswith(str(tmp_path))
    with stable_workspace() as again:
        assert again == first
