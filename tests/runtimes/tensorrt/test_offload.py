"""KV cache offload: the plan, the pod and the server's settings."""

import json
import re

import pytest

from llm_operator.api.plan import Plan
from llm_operator.api.quantities import to_mib
from llm_operator.api.serving import Serving
from llm_operator.planning.fleet.quotas import read_quota_limits
from llm_operator.planning.planner import make_plan
from llm_operator.planning.spec_edits import context_digest
from llm_operator.runtimes.tensorrt import RUNTIME
from tests.standins.recipes import WORKSPACE, recipe_for
from tests.support.deployments import container_of, objects_for, plan_for, request_for
from tests.support.fleets import whole
from tests.support.world import World

OFFLOAD = {"serving.kvCacheOffload": "64Gi"}


@pytest.mark.parametrize(
    ("split", "gib"),
    [({}, 64), ({"tp": 4}, 16), ({"tp": 2, "pp": 4}, 8), ({"tp": 4, "pp": 2, "nodes": 2}, 16)],
)
def test_the_ranks_of_a_pod_share_its_memory(split, gib):
    script = RUNTIME.prepare_server(recipe_for(**split), Serving(kv_cache_offload="64Gi"), WORKSPACE)
    commands = json.dumps([step.command for step in script.steps])
    assert re.findall(r"kv_cache_host_memory_bytes:(\d+)", commands) == [str(gib * 2**30)]


def test_the_server_requests_it_on_top_of_its_own_memory():
    def requested(edits):
        server = container_of(objects_for(edits | {"gpu.tensorParallel": 2})["Deployment"], "server")
        return to_mib(server["resources"]["requests"]["memory"])

    assert requested(OFFLOAD) - requested({}) == 64 * 1024


def test_the_node_must_have_it():
    nodes = [whole("a", memory="70Gi")]
    assert isinstance(plan_for(nodes=nodes), Plan)
    refusal = plan_for(OFFLOAD, nodes=nodes)
    assert refusal.reason == "HostTooSmall"
    assert "lower spec.serving.kvCacheOffload" in refusal.message


@pytest.mark.parametrize(("key", "size"), [("requests.memory", "70Gi"), ("limits.memory", "100Gi")])
def test_the_quota_must_allow_it(key, size):
    limits = read_quota_limits([{"metadata": {"name": "ram"}, "spec": {"hard": {key: size}}}], {})
    assert isinstance(make_plan(request_for(quota_limits=limits)), Plan)
    refusal = make_plan(request_for(OFFLOAD, quota_limits=limits))
    assert refusal.reason == "QuotaExceeded"
    assert f"of {key} to serve" in refusal.message
    assert "lower spec.serving.kvCacheOffload" in refusal.message


@pytest.mark.parametrize(
    ("edits", "model", "cause"),
    [
        ({"serving.prefixCache": False}, "llama-3.1-8b", "set spec.serving.prefixCache to true"),
        ({"engine.dtype": "float32"}, "llama-3.1-8b", "take no float32"),
        ({"engine.quantization.kvCache": "int8"}, "llama-3.1-8b", "take no int8 KV cache"),
        ({}, "t5-small", "take no encoder"),
        ({"pod.resources.server.limits.memory": "64Gi"}, "llama-3.1-8b", "limits.memory is 64Gi"),
        ({"pod.resources.server.requests.memory": "20Gi"}, "llama-3.1-8b", "requests.memory is 20Gi"),
        ({"backend": "cpu"}, "llama-3.1-8b", "the cpu backend lacks"),
    ],
)
def test_it_is_refused_where_it_cannot_work(edits, model, cause):
    refusal = plan_for({"backend": "tensorrt"} | OFFLOAD | edits, model)
    assert refusal.reason == "UnsupportedOption"
    assert "spec.serving.kvCacheOffload" in refusal.message
    assert cause in refusal.message


def test_a_new_size_or_memory_limit_is_checked_again():
    edits = [{}, OFFLOAD, {"serving.kvCacheOffload": "65Gi"}]
    edits.append(OFFLOAD | {"pod.resources.server.limits.memory": "1Gi"})
    assert len({context_digest(request_for(each).spec, None) for each in edits}) == len(edits)


def test_only_another_amount_restarts_pods():
    world = World()
    world.serve({"serving": {"kvCacheOffload": "65536Mi"}})
    planned = world.status()["planned"]
    world.wait(5)
    for spelling in ("64Gi", 64 * 2**30, "0.0625Ti"):
        world.apply({"serving": {"kvCacheOffload": spelling}})
    assert (len(world.all("Deployment")), world.status()["planned"]) == (1, planned)
    world.apply({"serving": {"kvCacheOffload": "32Gi"}})
    assert (len(world.all("Deployment")), len(world.jobs_made("build"))) == (2, 1)
