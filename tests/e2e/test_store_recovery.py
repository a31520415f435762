"""A full store, orphaned files, a deleted claim and the pinned model, on the GPU path."""

import os

import pytest

from llm_operator.local.components.storage_class import volume_folder
from tests.e2e.test_upkeep import stored_entries
from tests.support.cluster import volume_claim

pytest_plugins = ["tests.standins.fixtures"]

VOLUME_KIB = 128 * 1024
# Each node has a mount namespace of its own, inside the cluster's.
ON_EVERY_NODE = 'for pid in $(pgrep -x kubelet); do nsenter --target="$pid" --mount "$@" || exit; done'


def build(tenant, spec, batch_size):
    tenant.apply("chat", spec | {"replicas": 0, "engine": {"maxBatchSize": batch_size}})
    return tenant.wait_for("chat", "ScaledToZero", timeout=90)["status"]["engine"]["name"]


def engines(tenant):
    return {engine["metadata"]["name"] for engine in tenant.list("LLMEngine")}


@pytest.fixture
def on_the_volume(tenant):
    """The store is a small tmpfs. Runs a command on it, with its path as the last argument."""
    tenant.cluster.apply(volume_claim("llm-engines", "ReadWriteOnce"), tenant.namespace)
    tenant.cluster.claim_path("llm-engines", tenant.namespace)
    folder = volume_folder(tenant.get("PersistentVolumeClaim", "llm-engines"))

    def run(*command):
        return tenant.cluster.run_inside("sh", "-c", ON_EVERY_NODE, "sh", *command, folder)

    run("mount", "-t", "tmpfs", "-o", f"size={VOLUME_KIB}k,mode=777", "tmpfs")
    yield run
    run("umount", "--lazy")


@pytest.mark.long
def test_a_full_store_evicts_its_oldest_unused_engine_and_the_build_goes_on(tenant, llama, on_the_volume):
    def used_kib():
        return max(int(word) for word in on_the_volume("df", "--output=used").split() if word.isdecimal())

    _, second = build(tenant, llama, 2), build(tenant, llama, 3)
    before = used_kib()
    third = build(tenant, llama, 4)
    half_an_engine = (used_kib() - before) // 2
    on_the_volume("sh", "-c", f'fallocate --length={VOLUME_KIB - used_kib() - half_an_engine}KiB "$0/filler"')
    fourth = build(tenant, llama, 5)
    assert engines(tenant) == {second, third, fourth}


def test_the_files_of_a_deleted_llmengine_go_with_no_eviction(tenant, llama):
    first = build(tenant, llama, 2)
    build(tenant, llama, 3)
    tenant.kubectl("delete", "llmengine", first)
    tenant.edit("chat", {"store": {"retentionSeconds": 2}})
    tenant.wait_until(lambda: stored_entries(tenant) == ["engines", "weights"], "the sweep", timeout=45)

    tenant.edit("chat", {"store": {"retentionSeconds": 8}})
    tenant.wait_until(lambda: tenant.list("LLMEngine")[0]["status"]["retentionSeconds"] == 8, "the edit")
    tenant.kubectl("delete", "llm,llmengine", "--all")
    tenant.wait_until(lambda: not (stored_entries(tenant) or tenant.list("Job")), "the last sweep")


def test_finished_jobs_do_not_hold_a_deleted_store(tenant, llama):
    build(tenant, llama, 2)
    before = tenant.get("PersistentVolumeClaim", "llm-engines")["metadata"]["uid"]
    tenant.kubectl("delete", "pvc", "llm-engines", "--wait=false")
    tenant.wait_until(
        lambda: tenant.get("PersistentVolumeClaim", "llm-engines")["metadata"]["uid"] != before,
        "a new claim",
        timeout=45,
    )
    tenant.wait_until(lambda: stored_entries(tenant) == ["engines", "weights"], "the engine to be back")


@pytest.mark.long
def test_another_calibration_uri_keeps_the_pinned_model(tenant, llama):
    folder = tenant.cluster.claim_path("models", tenant.namespace)

    def calibrate_with(name):
        (folder / name).write_text(f'{{"text": "Some words from {name}."}}\n')
        quantization = {"format": "fp8", "calibration": {"uri": f"pvc://models/{name}"}}
        tenant.apply("chat", llama | {"suspend": True, "engine": {"quantization": quantization}})
        return tenant.wait_for("chat", "Suspended")["status"]

    def inspected(name, before):
        return tenant.wait_until(
            lambda: (model := calibrate_with(name).get("model")) != before and model, "the inspection"
        )

    first = inspected("first.jsonl", None)
    os.utime(folder / "llama-3.1-8b/config.json", (0, 0))
    second = inspected("second.jsonl", first)
    assert (second["content"], second["calibration"] != first["calibration"]) == (first["content"], True)
