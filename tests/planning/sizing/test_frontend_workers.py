import json

import pytest

from llm_operator.api.plan import HostPlan
from llm_operator.planning.fleet.gpu_kinds import Host
from llm_operator.planning.sizing.frontend_workers import with_frontend
from tests.support import fleets
from tests.support.deployments import container_of, objects_for, plan_for, variables_of
from tests.support.world import World

BARE = HostPlan(build_memory_mib=0, server_memory_mib=0, scratch_mib=0, store_mib=0)
SMALL_AND_FAST = ({"engine.maxBatchSize": 256}, "llama-3.2-1b")


def h100s(cpus):
    node = fleets.whole("a")
    node["status"]["allocatable"]["cpu"] = cpus
    return [node]


@pytest.mark.parametrize(
    ("tokens", "cpus_per_gpu", "gpus", "expected"),
    [
        (800, [24], 1, (1, 500)),
        (3500, [24], 1, (1, 1000)),
        (3501, [24], 1, (2, 1250)),
        (21000, [24], 1, (6, 6000)),
        (10**6, [24], 1, (8, 8000)),
        # The smallest node counts, and the server's own cores come first.
        (21000, [24, 4], 1, (6, 1000)),
        (21000, [4], 4, (6, 4750)),
        (21000, [2], 1, (6, 500)),
        (21000, [24, None], 1, (6, 1000)),
    ],
)
def test_workers_follow_the_tokens_and_the_request_fits_the_nodes(tokens, cpus_per_gpu, gpus, expected):
    sized = with_frontend(BARE, tokens, [Host(None, None, each) for each in cpus_per_gpu], gpus)
    assert (sized.frontend_workers, sized.frontend_millicores) == expected


def test_the_plan_sizes_for_a_full_batch_whatever_the_objective_s_concurrency():
    edits, model = SMALL_AND_FAST
    light, full = (
        plan_for(edits | {"objective.concurrency": count}, model, h100s("191500m")) for count in (1, 256)
    )
    assert light.host == full.host
    assert full.host.frontend_workers == min(8, -(-full.estimate.tokens_per_second // 3500)) > 2
    assert plan_for(edits, model, h100s("32")).host.frontend_millicores == 1000


@pytest.mark.parametrize(
    ("chosen", "workers", "cpu", "memory"),
    [
        ({}, 8, "8000m", "1664Mi"),
        ({"requests": {"cpu": "2500m"}}, 3, "2500m", "1024Mi"),
        ({"requests": {"cpu": "0"}}, 1, "0", "768Mi"),
        ({"requests": {"cpu": "64"}}, 8, "64", "1664Mi"),
        ({"limits": {"cpu": "2"}}, 2, "2", "896Mi"),
        ({"limits": {"memory": "1Gi"}}, 3, "8000m", "1024Mi"),
        ({"limits": {"memory": "300Mi"}}, 1, "8000m", "300Mi"),
    ],
)
def test_the_pod_has_the_planned_workers_unless_its_user_sets_resources(chosen, workers, cpu, memory):
    edits, model = SMALL_AND_FAST
    objects = objects_for(edits | {"pod.resources.frontend": chosen}, model, h100s("192"))
    frontend = container_of(objects["Deployment"], "frontend")
    assert json.loads(variables_of(frontend)["LLM_FRONTEND_CONFIG"])["workers"] == workers
    assert frontend["resources"]["requests"] == {"cpu": cpu, "memory": memory}


def test_an_objective_that_needs_more_workers_reaches_the_pods():
    def workers():
        world.start_pods()
        (workload,) = world.all("Deployment")
        return json.loads(variables_of(container_of(workload, "frontend"))["LLM_FRONTEND_CONFIG"])["workers"]

    world, edits = World(), {"engine": {"maxBatchSize": 256}, "gpu": {"partition": "Whole"}}
    world.serve(edits | {"objective": {"inputTokens": 4000, "outputTokens": 64}})
    before = workers()
    world.apply(edits | {"objective": {"inputTokens": 64, "outputTokens": 256, "concurrency": 200}})
    assert workers() == world.status()["plan"]["host"]["frontendWorkers"] > before
