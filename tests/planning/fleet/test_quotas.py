"""Quotas on CPU, and quotas with scopes."""

import pytest

from llm_operator.api import LLMDeployment
from llm_operator.api.facts import InspectedModel
from llm_operator.api.plan import Plan
from llm_operator.api.quantities import to_millicores
from llm_operator.manifests.preview import all_objects
from llm_operator.planning.fleet.quotas import read_quota_limits
from llm_operator.planning.planner import make_plan
from llm_operator.planning.sizing import cpu_requests
from tests.support.deployments import manifest, pod_of, request_for
from tests.support.fleets import whole

GPU = "requests.nvidia.com/gpu"
BUCKET = {"store.uri": "s3://engines"}
ENGINE_FREE = {"backend": "vllm"}


def request(hard, edits=None, **scopes):
    quota_limits = read_quota_limits([{"metadata": {"name": "team"}, "spec": {"hard": hard, **scopes}}], {})
    return request_for(edits, nodes=[whole("a", group=8)], quota_limits=quota_limits)


def plan(hard, edits=None, **scopes):
    return make_plan(request(hard, edits, **scopes))


def workloads(hard, edits=None, **scopes):
    asked = request(hard, edits, **scopes)
    model = InspectedModel(content="a" * 40, facts=asked.facts)
    made = all_objects(LLMDeployment.from_json(manifest(edits)), model, make_plan(asked), asked.platform)
    return [each for each in made if each["kind"] in ("Job", "Deployment")]


def charged(workload, part):
    """In millicores, as Kubernetes counts its pods."""
    pod, sidecars, peaks = pod_of(workload), 0, []
    for container in pod.get("initContainers", []):
        peaks.append(sidecars + to_millicores(container["resources"][part]["cpu"]))
        if container.get("restartPolicy") == "Always":
            sidecars = peaks[-1]
    running = sidecars + sum(to_millicores(each["resources"][part]["cpu"]) for each in pod["containers"])
    return max([running, *peaks]) * workload["spec"].get("replicas", 1)


@pytest.mark.parametrize("key", ["cpu", "requests.cpu", "limits.cpu"])
@pytest.mark.parametrize(
    "edits",
    [
        {},
        BUCKET | {"engine.quantization.format": "fp8"},
        BUCKET | ENGINE_FREE | {"replicas": 3},
        {"gpu.tensorParallel": 4, "replicas": 2},
        {"build.resources.requests.cpu": 12},
        {"backend": "cpu", "replicas": 4},
        {"pod.resources.server.limits.cpu": 7, "pod.resources.frontend.requests.cpu": "1500m"},
    ],
)
def test_a_plan_is_refused_exactly_when_the_quota_would_refuse_its_pods(key, edits):
    part = "limits" if key == "limits.cpu" else "requests"
    fitting = [each for each in range(500, 20_000, 500) if isinstance(plan({key: f"{each}m"}, edits), Plan)]
    assert fitting == list(range(fitting[0], 20_000, 500))
    finer = range(fitting[0] - 400, fitting[0] + 1, 100)
    least = next(each for each in finer if isinstance(plan({key: f"{each}m"}, edits), Plan))
    assert max(charged(each, part) for each in workloads({key: f"{least}m"}, edits)) == least
    refusal = plan({key: f"{least - 1}m"}, edits)
    assert refusal.reason == "QuotaExceeded"
    assert f"needs {least / 1000:g} of {part}.cpu" in refusal.message


@pytest.mark.parametrize("edits", [{}, {"backend": "cpu"}, BUCKET | {"engine.quantization.format": "fp8"}])
def test_under_a_quota_on_cpu_limits_every_container_has_one(edits):
    made = workloads({"requests.cpu": "64", "limits.cpu": "128"}, edits)
    for pod in map(pod_of, made):
        for container in (*pod.get("initContainers", []), *pod["containers"]):
            assert "cpu" in container["resources"]["limits"], container["name"]
    assert charged(made[-1], "limits") == 2 * charged(made[-1], "requests")


def test_without_that_quota_servers_may_take_idle_cores():
    server = pod_of(workloads({"requests.cpu": "64"})[-1])
    assert ["cpu" in each["resources"]["limits"] for each in server["containers"]] == [False, False]


def test_limits_leave_room_for_the_autoscaler_and_a_rollout():
    factors = [
        plan({"limits.cpu": "32"}, {"autoscaling.maxReplicas": most}).host.server_cpu_limit_factor
        for most in (2, 6)
    ]
    assert factors == [2, 1]


def test_the_frontend_gives_way_before_a_plan_is_refused():
    eager = plan({}).host.replace(frontend_millicores=2000)
    granted = [
        cpu_requests.within_quota(request({"cpu": hard}), "tensorrt", eager, gpus=2).frontend_millicores
        for hard in (8, "4750m")
    ]
    assert granted == [2000, 750]


def by_class(operator, *values):
    expression = {"scopeName": "PriorityClass", "operator": operator, "values": list(values)}
    return {"scopeSelector": {"matchExpressions": [expression]}}


@pytest.mark.parametrize("key", [GPU, "requests.cpu", "limits.memory"])
@pytest.mark.parametrize(
    ("scopes", "counts_jobs", "counts_servers"),
    [
        ({"scopes": ["Terminating"]}, True, False),
        ({"scopes": ["NotTerminating"]}, False, True),
        ({"scopes": ["NotBestEffort"]}, True, True),
        ({"scopes": ["BestEffort"]}, False, False),
        ({"scopes": ["CrossNamespacePodAffinity"]}, False, False),
        ({"scopes": ["PriorityClass"]}, False, True),
        (by_class("In", "high"), False, True),
        (by_class("In", "low"), False, False),
        (by_class("NotIn", "high"), True, False),
        (by_class("DoesNotExist"), True, False),
        (by_class("Exists") | {"scopes": ["Terminating"]}, False, False),
    ],
)
def test_a_quota_with_scopes_binds_the_pods_that_match_them_all(key, scopes, counts_jobs, counts_servers):
    edits = {"pod.priorityClassName": "high", "backend": "tensorrt"}
    assert isinstance(plan({key: "0"}, edits, **scopes), Plan) == (not counts_jobs and not counts_servers)
    asked = request({key: "0"}, edits, **scopes)
    counted = [
        bool(asked.quota_limit(key.removeprefix("requests.") if key == GPU else key, job=job))
        for job in (True, False)
    ]
    assert counted == [counts_jobs, counts_servers]


def test_a_quota_for_jobs_does_not_count_replicas_or_limit_servers():
    fitting = plan({GPU: 1, "limits.cpu": 16}, {"replicas": 4}, scopes=["Terminating"])
    assert (fitting.host.build_cpu_limit_factor, fitting.host.server_cpu_limit_factor) == (2, None)
