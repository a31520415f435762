"""Nodes whose driver is older than the image's CUDA."""

import pytest

from llm_operator.planning.planner import make_plan
from tests.support.deployments import node, objects_for, plan_for, pod_of, request_for
from tests.support.fleets import changed, listed, nvidia, whole

GKE = "cloud.google.com/"


def admits(workload, raw):
    """The pod's required node affinity, as the scheduler reads it."""
    rules = pod_of(workload).get("affinity", {}).get("nodeAffinity", {})
    (term,) = rules.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [{}])
    operators = {
        "Gt": lambda value, values: value is not None and int(value) > int(values[0]),
        "NotIn": lambda value, values: value not in values,
        "DoesNotExist": lambda value, _: value is None,
    }
    return all(
        operators[each["operator"]](raw["metadata"]["labels"].get(each["key"]), each.get("values"))
        for each in term.get("matchExpressions", [])
    )


def on_gke(pool, driver):
    raw = node(
        pool, {f"{GKE}gke-accelerator": "nvidia-h100-80gb", f"{GKE}gke-nodepool": pool}, nvidia({"gpu": 1})
    )
    raw["metadata"]["annotations"] = {f"{GKE}cuda.driver-version.major": str(driver)}
    return raw


@pytest.mark.parametrize("backend", ["tensorrt", "vllm"])
@pytest.mark.parametrize("driver", [535, 550, 570, 575])
def test_a_forward_compatible_branch_runs_the_same_image(backend, driver):
    old, new = (plan_for({"backend": backend}, nodes=[whole("a", driver=each)]) for each in (driver, 590))
    assert (old.image, old.engine) == (new.image, new.engine)


@pytest.mark.parametrize("driver", [525, 545, 555, 560])
def test_another_old_branch_is_refused_with_those_that_work(driver):
    refusal = plan_for(nodes=[whole("a", driver=driver)])
    assert refusal.reason == "DriverTooOld"
    assert "580 or later, or a forward-compatible one (535, 550, 570, 575). Upgrade" in refusal.message


def test_each_image_has_its_own_branches():
    nodes = [whole("a", driver=565)]
    assert plan_for(nodes=nodes).backend == "vllm"
    assert plan_for({"backend": "tensorrt"}, nodes=nodes).reason == "DriverTooOld"
    refusal = plan_for({"backend": "pytorch"}, nodes=[whole("a", driver=570)])
    assert "tensorrt-llm/release:1.3.0 needs driver 580 or later. Upgrade" in refusal.message


@pytest.mark.parametrize("product", ["NVIDIA-GeForce-RTX-4090", "NVIDIA-RTX-A6000"])
def test_only_data_centre_gpus_are_forward_compatible(product):
    (row,) = listed(changed(whole("a", driver=570), {"gpu.product": product}))
    assert "forward compatibility is only for data-centre GPUs" in row["reason"]


def test_the_branches_are_the_charts_to_set():
    image = {"backend": "tensorrt", "image": "example.com/a:1", "minDriver": 580}
    request = {"nodes": [whole("a", driver=560)], "edits": {"backend": "tensorrt"}}
    assert make_plan(request_for(**request, platform={"runtimeImages": [image]})).reason == "DriverTooOld"
    listing = {"runtimeImages": [image | {"forwardCompatibleDrivers": [560]}]}
    assert make_plan(request_for(**request, platform=listing)).image == image["image"]


@pytest.mark.parametrize("step", ["quantize", "build", "Deployment"])
@pytest.mark.parametrize(
    ("present", "admitted"),
    [
        ([550], [535, 550, 570, 575, 580, 590]),
        ([550, 590], [535, 550, 570, 575, 580, 590]),
        ([590], [580, 590]),
    ],
)
def test_pods_go_only_where_the_image_runs_and_outlast_an_upgrade_of_the_driver(step, present, admitted):
    nodes = [whole(str(driver), driver=driver) for driver in present]
    made = objects_for({"engine.quantization.format": "fp8"}, nodes=nodes)[step]
    branches = [525, 535, 545, 550, 555, 560, 565, 570, 575, 580, 590]
    assert [driver for driver in branches if admits(made, whole("a", driver=driver))] == admitted


def test_gkes_annotation_gives_the_driver():
    assert "has NVIDIA driver 470" in plan_for(nodes=[on_gke("old", 470)]).message


@pytest.mark.parametrize("step", ["build", "Deployment"])
def test_pods_avoid_gkes_node_pools_whose_driver_is_too_old(step):
    nodes = [on_gke("old", 470), on_gke("compatible", 535), on_gke("new", 580)]
    made = objects_for(nodes=nodes)[step]
    assert [admits(made, each) for each in nodes] == [False, True, True]
