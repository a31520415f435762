import json

from llm_operator.api.settings import Platform
from llm_operator.portable.report import Report
from tests.support.deployments import container_of, objects_for, pod_of, variables_of

STORED = {"store": {"uri": "s3://engines/llm", "secretName": "keys", "retentionSeconds": 100}}


def in_turn(workload):
    pod = pod_of(workload)
    return {each["name"]: each for each in (*pod["initContainers"], *pod["containers"])}


def task_of(container):
    return json.loads(variables_of(container)["LLM_JOB_TASK"])


def test_a_store_in_a_bucket_needs_no_pvc_and_its_keys_reach_only_our_containers(world):
    world.serve(STORED)
    assert world.all("PersistentVolumeClaim") == []
    build, server = (in_turn(each) for each in (*world.all("Job", "build"), *world.all("Deployment")))
    assert (list(build), list(server)) == (
        ["launcher", "pull", "build", "push"],
        ["launcher", "pull", "server", "frontend"],
    )
    with_keys = [
        name for name, each in (build | server).items() if "/secrets/keys" in json.dumps(each["volumeMounts"])
    ]
    assert with_keys == ["pull", "push"]
    assert (
        task_of(build["push"])["entries"]
        == task_of(server["pull"])["entries"]
        != task_of(build["pull"])["entries"]
    )
    assert task_of(server["pull"])["store"] == "s3://engines/llm/default/team"


def test_a_build_that_times_out_ahead_of_its_push_is_not_run_for_ever(world):
    world.reach_build(STORED)
    ran = [{"name": "build", "containerID": "ran", "state": {}}]
    status = {"phase": "Failed", "reason": "DeadlineExceeded", "initContainerStatuses": ran}
    world.put_pod(world.all("Job", "build")[0], status | {"containerStatuses": [{"name": "push"}]})
    world.settle()
    assert world.ready()["reason"] == "Timeout"


def test_a_damaged_engine_in_a_bucket_is_read_to_check_it(world):
    world.serve(STORED)
    assert not task_of(container_of(world.all("Job", "fetch")[0], "fetch"))["suspect"]
    world.wait(10)
    world.crash(world.all("Deployment")[0], Report(False, "StoreEntryDamaged", "engines/a", retry=True))
    assert task_of(container_of(world.all("Job", "fetch")[0], "fetch"))["suspect"]


def test_an_unused_engine_leaves_the_bucket_but_one_that_never_reached_it_needs_no_job(world):
    world.serve(STORED)
    world.apply({"store": {"uri": "s3://typo"}})
    world.delete(world.get("LLMDeployment"))
    world.settle()
    assert len(world.all("LLMEngine")) == 1
    world.wait(100)
    assert task_of(container_of(world.all("Job", "evict")[0], "evict"))["storeSecret"] == "keys"


def test_the_platforms_keys_are_not_sent_to_a_tenants_own_bucket(world):
    world.platform = Platform.from_json(STORED)
    world.serve({"store": {"uri": "s3://mine"}})
    assert "keys" not in json.dumps(world.all("Deployment"))


def test_an_air_gapped_cluster_gets_its_mirrors_and_keeps_its_engine_keys(world):
    transfers = {
        "hubEndpoint": "https://hub.corp",
        "caBundle": "PEM",
        "env": [{"name": "NO_PROXY", "value": ".svc"}],
    }
    world.platform = Platform.from_json(
        {"imageRegistry": "harbor.corp/nvidia-mirror", "transfers": transfers}
    )
    world.serve()
    fetch = variables_of(container_of(world.all("Job", "fetch")[0], "fetch"))
    assert [fetch[name] for name in ("HF_ENDPOINT", "LLM_CA_BUNDLE", "NO_PROXY")] == [
        "https://hub.corp",
        "PEM",
        ".svc",
    ]
    for workload, name in ((world.all("Job", "build")[0], "build"), (world.all("Deployment")[0], "server")):
        assert container_of(workload, name)["image"].startswith(
            "harbor.corp/nvidia-mirror/nvidia/tritonserver:"
        )
    assert world.all("LLMEngine")[0]["spec"]["key"] == objects_for()["LLMEngine"]["spec"]["key"]


def test_weights_that_a_build_found_damaged_are_read_to_check_them(world):
    world.reach_build(STORED)
    world.fail_job("build", "StoreEntryDamaged", retry=True)
    assert task_of(container_of(world.all("Job", "fetch")[0], "fetch"))["suspect"]


def test_a_new_proxy_reaches_the_servers_that_pull_through_it(world):
    world.serve(STORED)
    world.apply(STORED | {"build": {"env": [{"name": "HTTPS_PROXY", "value": "http://new"}]}})
    assert variables_of(in_turn(world.all("Deployment")[1])["pull"])["HTTPS_PROXY"] == "http://new"


def test_a_server_asks_for_the_disk_that_it_fills():
    def asked_gib(edits):
        server = container_of(objects_for(edits)["Deployment"], "server")
        return int(server["resources"]["requests"]["ephemeral-storage"].removesuffix("Mi")) / 1024

    adapters = [{"name": name, "uri": "hf://org/adapter"} for name in "ab"]
    assert 15 <= asked_gib(STORED) < 18  # the engine of 8B parameters in 16 bits, without the weights
    assert 59 < asked_gib({"backend": "cpu", "adapters": adapters}) < 70  # two copies in 32 bits
