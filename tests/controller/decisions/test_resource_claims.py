"""Pods that take their GPUs through DRA: their templates' lives, their placement and their status."""

import itertools
from dataclasses import replace

import pytest

from llm_operator.api import LLMDeployment, LLMEngine, labels
from llm_operator.controller.apply import Refused, apply_decision
from llm_operator.controller.decisions.pod_status import final_condition
from llm_operator.controller.decisions.snapshot import Decision
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.informer.triggers import affected_by
from llm_operator.hardware.dra_offers import with_slices
from llm_operator.hardware.nodes import Taint
from llm_operator.hardware.resource_slices import read_slice
from llm_operator.kube.client import ApiError
from llm_operator.kube.kinds import Reference
from llm_operator.manifests.pods import claims
from llm_operator.manifests.preview import all_objects
from llm_operator.manifests.serving.image_pull import has_gpus
from tests.standins import slices
from tests.standins.nodes import whole_gpu_node
from tests.support.deployments import pod_of

MIG = "deviceclass.resource.kubernetes.io/mig.nvidia.com"
QUOTA = "mig.nvidia.com.deviceclass.resource.k8s.io/devices"
PENDING = {"phase": "Pending"}
CLAIMED = {"resourceClaimStatuses": [{"name": "gpus"}]}


def offer(world, published, node_labels=None):
    world.nodes.clear()
    for name in {each["spec"]["nodeName"] for each in published}:
        world.add_node(name, node_labels or {}, {})
    world.nodes = {each.name: each for each in with_slices(world.nodes.values(), map(read_slice, published))}


@pytest.fixture(autouse=True)
def one_cut_card(world):
    offer(world, slices.static_mig_slices("node-1"))


def templates(world):
    return {each["metadata"]["name"]: each for each in world.all(claims.TEMPLATE)}


def devices_of(world, pod):
    (container,) = (
        each for each in pod["containers"] + pod["initContainers"] if "claims" in each["resources"]
    )
    assert container["resources"]["claims"] == [{"name": each["name"]} for each in pod["resourceClaims"]]
    assert not any("/" in name for name in container["resources"]["limits"])
    return templates(world)[pod["resourceClaims"][0]["resourceClaimTemplateName"]]["spec"]["spec"]["devices"]


def test_a_template_is_written_before_its_job_or_revision_and_lasts_as_long(world):
    world.reach_build()
    (job,) = world.all("Job", "build")
    (request,) = devices_of(world, pod_of(job))["requests"]
    assert (request["exactly"]["deviceClassName"], request["exactly"]["count"]) == ("mig.nvidia.com", 1)
    assert '.profile == "3g.40gb"' in request["exactly"]["selectors"][1]["cel"]["expression"]
    assert [kind for _, kind, _ in world.writes[-3:] if kind != "LLMDeployment"][-2:] == [
        claims.TEMPLATE,
        "Job",
    ]

    world.finish_build()
    world.start_pods()
    (workload,) = world.all("Deployment")
    assert devices_of(world, pod_of(workload))["requests"] == [request]
    (old,) = templates(world).values()
    assert old["metadata"]["ownerReferences"][0]["kind"] == "LLMDeployment"

    # The revision in service needs it, although the spec has moved on and the revision's record is lost.
    world.apply({}, annotations={labels.RESTART: "1"})
    world.delete(old)
    world.delete(world.get("ControllerRevision", workload["metadata"]["name"]))
    world.settle()
    assert len(templates(world)) == 2
    assert templates(world)[old["metadata"]["name"]]["spec"] == old["spec"]

    world.start_pods()
    assert len(templates(world)) == 1
    assert old["metadata"]["name"] not in templates(world)


async def test_a_template_that_the_api_server_does_not_serve_is_a_refusal_for_the_status(world):
    world.serve()
    resource = world.get("LLMDeployment")

    class WithoutDra:
        async def get(self, reference):
            return resource if reference.kind == "LLMDeployment" else None

        async def create(self, item):
            raise ApiError(404, "the server could not find the requested resource")

    with pytest.raises(Refused, match=r"ResourceClaimTemplate chat-.* cannot be written"):
        await apply_decision(
            Decision(objects=world.all(claims.TEMPLATE)), resource, WithoutDra(), Cache(print)
        )


def test_calibration_claims_its_gpus(world):
    offer(world, slices.whole_slices("node-1"))
    world.apply({"engine": {"quantization": {"format": "fp8"}}})
    world.finish_inspection("llama-3.1-70b")
    world.finish_fetch()
    (request,) = devices_of(world, pod_of(world.all("Job", "quantize")[0]))["requests"]
    assert request["exactly"]["count"] == world.status()["plan"]["calibration"]["count"] > 1


def test_a_server_matches_on_its_nvlink_partition_and_needs_no_node_label(world):
    offer(world, slices.whole_slices("node-1", partitions=(1, 2, 4, 8)))
    world.reach_build(model="llama-3.1-70b")
    assert "constraints" not in devices_of(world, pod_of(world.all("Job", "build")[0]))
    world.finish_build()
    pod = pod_of(world.all("Deployment")[0])
    assert devices_of(world, pod)["constraints"][0]["matchAttribute"] == "gpu.nvidia.com/partition4"
    assert pod["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert pod["affinity"].keys() == {"podAffinity", "podAntiAffinity"}


@pytest.mark.parametrize("has_fabric", [True, False])
def test_a_group_joins_a_compute_domain_where_the_driver_offers_one(world, has_fabric):
    kinds = [slices.whole_slices, *([slices.compute_domain_slices] if has_fabric else [])]
    published = [each for node in ("node-1", "node-2") for kind in kinds for each in kind(node)]
    offer(world, published, {"nvidia.com/gpu.clique": "a.1"} if has_fabric else {})
    world.has_leader_worker_set = True
    world.reach_build(model="llama-3.1-405b")
    assert not world.all(claims.COMPUTE_DOMAIN)
    world.finish_build()

    channels = [
        each["spec"]["channel"]["resourceClaimTemplate"]["name"] for each in world.all("ComputeDomain")
    ]
    assert len(channels) == has_fabric
    group = world.all("LeaderWorkerSet")[0]["spec"]["leaderWorkerTemplate"]
    for pod in (group["leaderTemplate"]["spec"], group["workerTemplate"]["spec"]):
        assert devices_of(world, pod)["requests"][0]["exactly"]["count"] == 8
        assert [each["resourceClaimTemplateName"] for each in pod["resourceClaims"][1:]] == channels
        assert ("nvidia.com/" in str(pod.get("affinity"))) == has_fabric


def test_the_status_quotes_a_quota_until_the_claim_exists_and_then_the_scheduler(world):
    world.reach_build()
    (job,) = world.all("Job", "build")
    world.put_pod(job, PENDING, scheduled=False)
    refusal = f'resourceclaims "x" is forbidden: exceeded quota: gpus, requested: {QUOTA}=1'
    event = {"kind": "Event", "metadata": {"name": "e"}, "reason": "FailedResourceClaimCreation"}
    world.put(event | {"message": refusal, "involvedObject": world.all("Pod", "build")[0]["metadata"]})
    world.settle()
    assert (world.ready()["reason"], refusal in world.ready()["message"]) == ("QuotaExceeded", True)

    cause = "0/1 nodes are available: 1 cannot allocate all claims."
    verdict = {"conditions": [{"type": "PodScheduled", "status": "False", "message": cause}]}
    world.put_pod(job, PENDING | CLAIMED | verdict, scheduled=False)
    world.settle()
    assert (world.ready()["reason"], cause in world.ready()["message"]) == ("Unschedulable", True)

    world.put_pod(job, PENDING | CLAIMED)
    world.settle()
    assert world.ready()["reason"] == "Building"


@pytest.mark.parametrize(
    ("published", "taints"),
    [
        pytest.param([], (), id="the driver is down"),
        pytest.param(slices.whole_slices("node-1"), (), id="other devices"),
        pytest.param(slices.static_mig_slices("node-1"), (Taint("repair", "", "NoSchedule"),), id="a taint"),
    ],
)
def test_recreate_stops_the_old_pods_for_a_build_only_if_its_device_is_offered(world, published, taints):
    recreate = {"rollout": {"strategy": "Recreate"}}
    world.serve(recreate)
    world.apply(recreate | {"engine": {"maxBatchSize": 8}})
    world.finish_fetch()
    (job,) = (each for each in world.all("Job", "build") if not final_condition(each))
    offer(world, published)
    world.nodes = {name: replace(node, taints=taints) for name, node in world.nodes.items()}
    cause = "0/1 nodes are available: 1 cannot allocate all claims."
    verdict = {"conditions": [{"type": "PodScheduled", "status": "False", "message": cause}]}
    world.put_pod(job, PENDING | CLAIMED | verdict, scheduled=False)
    world.settle()
    assert (world.ready()["reason"], world.sizes()) == ("Unschedulable", [1])

    offer(world, slices.static_mig_slices("node-1"))
    world.wait(30)
    assert world.status()["rollout"]["stopped"]


def test_a_serving_deployment_tells_that_a_quota_refuses_further_claims(world):
    world.serve()
    (workload,) = world.all("Deployment")
    world.put_pod(workload, PENDING, scheduled=False, suffix="-more")
    (pod,) = (each for each in world.all("Pod", "server") if each["status"]["phase"] == "Pending")
    refusal = f"exceeded quota: gpus, requested: {QUOTA}=1"
    event = {"kind": "Event", "metadata": {"name": "e"}, "reason": "FailedResourceClaimCreation"}
    world.put(event | {"message": refusal, "involvedObject": pod["metadata"]})
    world.settle()
    assert world.ready()["reason"] == "Serving"
    assert "Further pods cannot be created: " in world.ready()["message"]
    assert refusal in world.ready()["message"]

    # The refusal changes neither the pod nor its workload, so the event must cause the reconcile.
    cache, deployment = Cache(lambda _: None), world.get("LLMDeployment")
    for each in (deployment, pod):
        cache.put(each)
    assert list(affected_by(world.get("Event", "e"), cache)) == [Reference.to(deployment)]


def test_a_group_falls_back_if_a_quota_refuses_a_workers_claim(world):
    offer(world, [*slices.whole_slices("node-1"), *slices.whole_slices("node-2")])
    world.has_leader_worker_set = True
    world.reach_build(model="llama-3.1-405b")
    world.finish_build()
    for name in ("node-3", "node-4"):
        world.add_node(name, *whole_gpu_node(nvlink=True))
    (group,) = world.all("LeaderWorkerSet")
    pods = group["spec"]["leaderWorkerTemplate"]
    world.put_pod(group | {"spec": {"template": pods["leaderTemplate"]}}, {"phase": "Running"} | CLAIMED)
    workers = group | {"spec": {"template": pods["workerTemplate"]}}
    world.put_pod(workers, PENDING, scheduled=False, suffix="-1")
    refusal = "exceeded quota: gpus, requested: gpu.nvidia.com.deviceclass.resource.k8s.io/devices=8"
    event = {"kind": "Event", "metadata": {"name": "e"}, "reason": "FailedResourceClaimCreation"}
    world.put(event | {"message": refusal, "involvedObject": world.all("Pod", "worker")[0]["metadata"]})
    world.wait(1799)
    assert (world.ready()["reason"], "claim" in world.status()["plan"]["gpu"]) == ("QuotaExceeded", True)
    world.wait(1)
    assert "claim" not in world.status()["plan"]["gpu"]


def test_an_image_is_pulled_only_onto_nodes_with_the_claimed_profile(world):
    world.reach_build()
    gpus = LLMEngine.from_json(world.all("LLMEngine")[0]).spec.plan.gpu
    assert has_gpus(world.nodes["node-1"], gpus)
    assert not has_gpus(world.nodes["node-1"], gpus.replace(mig_profile="4g.40gb"))


def test_a_deployments_own_claims_do_not_count_against_its_next_plan(world):
    world.serve()
    (pod,) = world.all("Pod", "server")
    pod["status"] |= CLAIMED
    full = {"spec": {"hard": {QUOTA: "1"}}, "status": {"used": {QUOTA: "1"}}}
    world.put({"kind": "ResourceQuota", "metadata": {"name": "slices"}} | full)
    world.apply({"engine": {"maxBatchSize": 8}})
    assert world.status()["plan"]["engine"]["maxBatchSize"] == 8


def test_the_preview_has_each_template_before_the_object_that_names_it(world):
    world.serve()
    deployment = LLMDeployment.from_json(world.get("LLMDeployment"))
    engine = LLMEngine.from_json(world.all("LLMEngine")[0]).spec
    objects = all_objects(deployment, engine.model, engine.plan, world.platform)
    pairs = [(one, other) for one, other in itertools.pairwise(objects) if one["kind"] == claims.TEMPLATE]
    assert [user["kind"] for _, user in pairs] == ["Job", "Deployment"]
    for template, user in pairs:
        assert claims.template_names(claims.pod_of(user)) == {"gpus": template["metadata"]["name"]}
    assert pairs[1][0]["metadata"]["name"] in templates(world)


RECORDED = (
    '{"formatVersion":1,"resource":"deviceclass.resource.kubernetes.io/mig.nvidia.com",'
    '"product":"NVIDIA-H100-80GB-HBM3","migProfile":"3g.40gb","count":1,"claim":{"deviceClass":"mig.nvidia.com",'
    '"productName":"NVIDIA H100 80GB HBM3","profile":"3g.40gb","minDriver":580}}'
)


def test_a_recorded_annotation_opens_but_only_beside_a_claim():
    def read(text, spec):
        return claims.claimed_by({"metadata": {"annotations": {labels.CLAIM: text}}, "spec": spec})

    claiming = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "chat-gpus"}]}
    assert read(RECORDED, claiming).claim.profile == "3g.40gb"
    assert read(RECORDED, {}) is None
    for damaged in ("", "[]", "[" * 100_000, RECORDED.replace('"count":1', '"count":-1')):
        assert read(damaged, claiming) is None
