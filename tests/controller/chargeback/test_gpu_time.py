"""GPU time by use, product and price."""

import json
from collections import Counter
from datetime import UTC, datetime

import pytest

from llm_operator.api import labels
from llm_operator.api.settings import Platform
from llm_operator.controller.chargeback.day import DAY_SECONDS, Holder, Served, day_of
from llm_operator.controller.chargeback.split import DEFAULT_PROMPT_WEIGHT
from llm_operator.controller.metrics import gpu_usage
from tests.controller.decisions.test_resource_claims import RECORDED
from tests.standins import slices
from tests.standins.nodes import H100, NODES
from tests.support.chargeback import NOON, PRICE, PRICED, Fleet, page


@pytest.fixture
def fleet():
    return Fleet()


def seconds(fleet, *names):
    found = Counter()
    for period in fleet.meter.take():
        for holder, held in period.gpus:
            found[tuple(getattr(holder, name) for name in names or ["use"])] += held.milliseconds / 1000
    return found


def test_a_pod_is_busy_only_between_readings_that_show_work(fleet):
    fleet.pod(count=2)
    fleet.run(20)  # it loads the model
    fleet.run(30, {"chat-0": page(0, 100, 10)})
    fleet.run(5, {"chat-0": page(4.9, 150, 20)})
    fleet.run(45, {"chat-0": page(9.9, 150, 20)})
    (period,) = fleet.meter.take()
    assert (period.since, period.until) == (NOON, NOON + 100)
    assert dict(period.gpus) == {
        Holder("platform", "models", "chat", "busy", H100, PRICE): (60_000,),
        Holder("platform", "models", "chat", "idle", H100, PRICE): (140_000,),
    }
    assert period.served == [(("models", "chat"), Served(150, 20, DEFAULT_PROMPT_WEIGHT))]
    assert fleet.meter.take() == []


def test_a_pod_cannot_claim_more_busy_time_than_it_held_its_gpu_or_was_read(fleet):
    fleet.pod()
    fleet.run(5, {"chat-0": page(0)})
    fleet.run(600, {"chat-0": b"llm_idle_seconds -1\nllm_input_tokens_total NaN"})
    fleet.run(5, {"chat-0": page(0, 1e300)})
    fleet.run(90, {"chat-0": page(100)})
    assert seconds(fleet) == {("busy",): 15, ("idle",): 685}


def test_tokens_count_once_through_a_new_leader_and_a_restart_of_the_pod(fleet):
    fleet.pod()
    fleet.lead(fleet.now)
    for prompt, output in ((1000, 100), (1010, 101), (20, 2)):
        fleet.run(5, {"chat-0": page(0, prompt, output)})
    assert fleet.meter.take()[0].served[0][1][:2] == (30, 3)


def test_a_new_leader_makes_up_the_time_since_the_last_total_and_since_each_pod_came(fleet):
    fleet.pod("old")
    fleet.now += 100
    fleet.pod("new")
    fleet.now += 20
    fleet.lead(NOON + 60)
    fleet.run(5)
    assert seconds(fleet) == {("idle",): 65 + 25}


def test_a_leader_whose_clock_is_behind_counts_nothing_twice(fleet):
    fleet.pod()
    fleet.lead(NOON + 12)
    fleet.run(20)
    assert seconds(fleet) == {("idle",): 8}


def test_time_is_divided_at_midnight():
    fleet = Fleet(NOON + DAY_SECONDS / 2 - 7)
    fleet.pod()
    fleet.run(10)
    found = {day_of(each.since): each.gpus[0][1].milliseconds for each in fleet.meter.take()}
    assert found == {"2030-01-15": 7000, "2030-01-16": 3000}


def test_a_build_goes_to_the_deployment_that_asked_for_it(fleet):
    fleet.put("LLMEngine", "llama-1", {}, spec={"requestedBy": "chat"})
    fleet.pod("build", {labels.ENGINE: "llama-1"})
    fleet.run(10, {"build": page(0)})
    assert seconds(fleet, "deployment", "use") == {("chat", "build"): 10}


def test_a_multi_node_replicas_workers_are_as_busy_as_its_first_pod(fleet):
    fleet.pod("worker", {labels.DEPLOYMENT: "chat", labels.WORKER_OF: "chat-1"}, count=8)
    fleet.pod(count=8)
    fleet.run(20, {"chat-0": page(0)})
    assert seconds(fleet) == {("busy",): 16 * 15, ("idle",): 16 * 5}


def test_a_slice_or_a_shared_gpu_costs_its_share(fleet):
    sharing = {"nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.sharing-strategy": "time-slicing"}
    fleet.put(
        "Node", "shared", NODES["node-2"][0] | sharing, "", status={"allocatable": {"nvidia.com/gpu": 32}}
    )
    fleet.pod("slice", node="node-1", resource="mig-3g.40gb")
    fleet.pod("share", node="shared")
    fleet.pod("lost", node="deleted")
    fleet.run(5)
    assert seconds(fleet, "product", "hourly_price").keys() == {
        (f"{H100}-MIG-3g.40gb", PRICE / 2),
        (f"{H100}-SHARED", PRICE / 4),
        ("", None),
    }


def publish(fleet, published):
    fleet.put("Node", "dra", {}, "")
    return [
        fleet.put("ResourceSlice", each["metadata"]["name"], {}, "", spec=each["spec"]) for each in published
    ]


def claiming_pod(fleet, *devices):
    """Returns its ResourceClaim. Its annotation names one small slice, as a tenant might edit it to."""
    pod, cheap = fleet.pod(node="dra"), json.loads(RECORDED) | {"migProfile": "1g.10gb"}
    pod["metadata"] |= {"resourceVersion": "2", "annotations": {labels.CLAIM: json.dumps(cheap)}}
    pod["spec"] |= {"containers": [], "resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "t"}]}
    pod["status"]["resourceClaimStatuses"] = [{"name": "gpus", "resourceClaimName": "chat-0-gpus"}]
    fleet.cache.put(pod)
    results = [{"driver": slices.DRIVER, "pool": "dra", "device": name} for name in devices]
    results.append({"driver": "compute-domain.nvidia.com", "pool": "dra", "device": "channel-0"})
    return fleet.put(
        "ResourceClaim", "chat-0-gpus", {}, status={"allocation": {"devices": {"results": results}}}
    )


@pytest.mark.parametrize(
    ("devices", "device_class", "product", "price"),
    [
        (["gpu-0-mig-3g40gb-9-0"], "mig.nvidia.com", f"{H100}-MIG-3g.40gb", PRICE / 2),
        (["gpu-0", "gpu-3"], "gpu.nvidia.com", H100, PRICE),
    ],
)
def test_a_claim_costs_what_was_allocated_whatever_its_pod_says(fleet, devices, device_class, product, price):
    publish(fleet, slices.dynamic_mig_slices("dra"))
    claiming_pod(fleet, *devices)
    fleet.run(10)
    assert seconds(fleet, "product", "hourly_price") == {(product, price): 10 * len(devices)}
    holdings = gpu_usage.held(fleet.cache.all("Pod"), fleet.cache.allocated_to, datetime.now(UTC))
    series = "models", "serving", f"deviceclass.resource.kubernetes.io/{device_class}", product
    assert gpu_usage.by_tenant(holdings, fleet.cache.nodes) == {series: len(devices)}


def test_a_claimed_gpu_counts_before_its_slice_is_seen_and_after_it_and_the_claim_are_gone(fleet):
    claim = claiming_pod(fleet, "gpu-1")
    fleet.run(5)
    published = publish(fleet, slices.whole_slices("dra"))
    fleet.run(5)
    for each in (claim, *published):
        fleet.cache.remove(each)
    fleet.run(5)
    assert seconds(fleet, "product", "hourly_price") == {("", None): 5, (H100, PRICE): 10}


@pytest.mark.parametrize("price", [None, 0])
def test_only_the_platforms_price_counts_and_not_the_planners_default(price):
    fleet = Fleet(platform=Platform.model_validate({"gpuProducts": [{"name": H100, "price": price}]}))
    fleet.pod()
    fleet.run(5)
    assert seconds(fleet, "hourly_price") == {(price,): 5}


def test_a_pool_names_the_gpus_of_a_node_without_labels():
    pool = {"name": "big", "product": H100, "count": 8, "nodeSelector": {"pool": "big"}}
    fleet = Fleet(platform=Platform.model_validate(PRICED.to_json() | {"gpuPools": [pool]}))
    fleet.put("Node", "bare", {"pool": "big"}, "", status={"allocatable": {"nvidia.com/gpu": 8}})
    fleet.pod(node="bare")
    fleet.run(5)
    assert seconds(fleet, "product", "hourly_price") == {(H100, PRICE): 5}
