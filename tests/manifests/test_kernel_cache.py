"""The key of stored kernels, and which containers of a pod can write them."""

import json

import pytest

from llm_operator.controller.decisions import termination
from llm_operator.local.standalone import stable_workspace
from llm_operator.portable.report import Report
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


@pytest.mark.parametrize("backend", ["vllm", "pytorch"])
def test_a_pod_asks_for_disk_for_its_kernels_packed_and_unpacked(backend):
    def requested(made):
        return container_of(made, "server")["resources"]["requests"]["ephemeral-storage"]

    assert requested(workload(backend=backend)) == "4096Mi"
    on_volume = workload({"pod.scratch.storageClassName": "fast"}, backend)
    (claim,) = (each["ephemeral"] for each in pod_of(on_volume)["volumes"] if "ephemeral" in each)
    size = claim["volumeClaimTemplate"]["spec"]["resources"]["requests"]["storage"]
    assert (requested(on_volume), size) == ("2048Mi", "3Gi")


def test_the_sidecar_and_the_container_that_pulls_both_have_the_buckets_secret():
    having = [
        container["name"]
        for container in pod_of(workload(BUCKET))["initContainers"]
        for each in container["volumeMounts"]
        if each["mountPath"] == "/secrets/s3"
    ]
    assert having == ["kernels", "pull"]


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


@pytest.mark.parametrize(("edits", "needed"), [({}, False), (BUCKET, True)])
def test_the_sidecar_depends_on_the_builds_secrets_only_to_reach_a_bucket(edits, needed):
    proxy = {"name": "HTTPS_PROXY", "valueFrom": {"secretKeyRef": {"name": "proxy", "key": "url"}}}
    assert (proxy in sidecar(workload(edits | {"build.env": [proxy]}))["env"]) == needed


def test_a_failure_fits_in_the_servers_share_of_the_pods_termination_messages():
    pod = pod_of(workload(BUCKET))
    share = 12 * 1024 // len([*pod["initContainers"], *pod["containers"]])
    message = Report(False, "GpuOutOfMemory", "No room.", log=["a" * 200] * 20).encode()[:share].decode()
    assert termination.failure_of("server", {"message": message}, "").reason == "GpuOutOfMemory"


def test_the_sidecars_end_is_a_crash_only_while_it_keeps_the_pod_from_running():
    def status(name, state, finished_at, **ending):
        ended = {"terminated": {"exitCode": 1, "finishedAt": finished_at, **ending}}
        return {"name": name, "state": {state: {}}, "lastState": ended}

    def cause(state, *others):
        helper = status(sidecar(workload())["name"], state, "2", reason="OOMKilled")
        crash = termination.last_crash(
            {"status": {"initContainerStatuses": [helper], "containerStatuses": others}}
        )
        return crash and crash[1].message

    server = status(
        "server", "waiting", "1", message=Report(False, "ProgramFailed", "Why.").encode().decode()
    )
    assert cause("running") is None
    assert cause("terminated", server) == "Why."
    assert (
        cause("waiting")
        == "Container kernels ran out of host memory, not GPU memory (OOMKilled, exit code 1)."
    )
