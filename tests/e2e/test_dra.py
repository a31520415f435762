"""GPUs through DRA: the real scheduler, kubelets and Triton, with a stand-in for NVIDIA's kubelet plugin."""

import random

import pytest

from benchmarks.planning import MIX, request_for
from llm_operator.api import LLMDeployment, labels
from llm_operator.api.facts import InspectedModel
from llm_operator.hardware.dra_offers import with_slices
from llm_operator.hardware.nodes import read_node
from llm_operator.hardware.resource_slices import read_slice
from llm_operator.kube.kinds import Reference
from llm_operator.manifests.pods import claims
from llm_operator.manifests.preview import all_objects
from llm_operator.planning.planner import make_plan
from tests.e2e.test_gpu_path import assert_answers
from tests.e2e.test_leadership import OPERATOR
from tests.standins import slices
from tests.standins.dra_plugin import API, Plugin, device_classes
from tests.support.cluster import restricted_pod
from tests.support.deployments import manifest
from tests.support.tenant import message_of

pytest_plugins = ["tests.standins.fixtures"]
pytestmark = [pytest.mark.long, pytest.mark.alone]


def wait_for_no_claims(cluster):
    cluster.wait_until(
        lambda: not cluster.api().call("GET", f"{API}/resourceclaims")["items"], what="no claims"
    )


@pytest.fixture(scope="module")
def plugins(standins, bare_cluster):
    """By node. The nodes have no GPU labels and no extended resources."""
    bare_cluster.apply(device_classes())
    started = {node.name: Plugin(bare_cluster, node, standins) for node in bare_cluster.nodes}
    for name, plugin in started.items():
        bare_cluster.give_gpus(name, {}, {})
        plugin.start()
    yield started
    # A pod ends only once the plugin has released its devices. Until then it keeps its node's memory.
    wait_for_no_claims(bare_cluster)
    for plugin in started.values():
        plugin.stop()
    bare_cluster.kubectl("delete", "deviceclasses", "--all")


@pytest.fixture
def offer(plugins, bare_cluster):
    def publish(*of_each_node):
        wait_for_no_claims(bare_cluster)
        for plugin, own in zip(plugins.values(), of_each_node, strict=True):
            plugin.publish(own)

    return publish


def allocated(api, namespace):
    """The node and name of each device that a claim holds."""
    found = api.call("GET", f"{API}/namespaces/{namespace}/resourceclaims")["items"]
    allocations = filter(None, (claim.get("status", {}).get("allocation") for claim in found))
    return sorted((each["pool"], each["device"]) for one in allocations for each in one["devices"]["results"])


def gpus_counted(tenant, name):
    pods = tenant.cluster.list("pods", OPERATOR, "app.kubernetes.io/component=controller")
    paths = (
        f"/api/v1/namespaces/{OPERATOR}/pods/{pod['metadata']['name']}:8080/proxy/metrics" for pod in pods
    )
    series = f'llm_operator_deployment_gpus{{deployment="{name}",namespace="{tenant.namespace}"}} '
    lines = (line for path in paths for line in tenant.api.call("GET", path).decode().splitlines())
    return {float(line.removeprefix(series)) for line in lines if line.startswith(series)}


def assert_claims_only(pod, node):
    assert pod["spec"]["nodeName"] == node
    assert [each["name"] for each in pod["status"]["resourceClaimStatuses"]] == ["gpus"]
    assert not any("/" in name for name in pod["spec"]["containers"][0]["resources"]["limits"])
    assert "nvidia.com/" not in str([pod["spec"].get(part) for part in ("affinity", "nodeSelector")])


def test_llama_8b_is_built_on_and_served_from_a_static_slice(tenant, offer, plugins, smollm):
    offer(slices.static_mig_slices("node-1"), slices.whole_slices("node-2"), [])
    tenant.put_model("llama-3.1-8b", smollm)
    tenant.apply("small", {"model": {"uri": "pvc://models/llama-3.1-8b"}})

    assert tenant.wait_for("small")["status"]["plan"]["gpu"]["migProfile"] == "3g.40gb"
    (build,), (server,) = tenant.pods("build"), tenant.pods("server")
    for pod in (build, server):
        assert_claims_only(pod, "node-1")
    assert allocated(tenant.api, tenant.namespace) == [("node-1", "gpu-0-mig-3g40gb-9-0")]
    assert_answers(tenant, "small", smollm)

    # The build's template is collected, and the server's is restored.
    tenant.wait_until(lambda: len(tenant.list("ResourceClaimTemplate")) == 1, "one template", 20)
    (template,) = tenant.list("ResourceClaimTemplate")
    name = template["metadata"]["name"]
    tenant.kubectl("delete", "resourceclaimtemplate", name)
    restored = tenant.wait_until(lambda: tenant.get("ResourceClaimTemplate", name), "the template", 30)
    assert restored["spec"] == template["spec"]

    # The node has one such slice.
    tenant.edit("small", {"replicas": 2})
    tenant.wait_for("small", "Unschedulable", "cannot allocate all claims", 30)

    tenant.edit("small", {"replicas": 1})
    tenant.wait_until(lambda: len(tenant.pods("server")) == 1, "one replica")
    key = "mig.nvidia.com.deviceclass.resource.k8s.io/devices"
    tenant.kubectl("create", "quota", "slices", f"--hard={key}=1")
    tenant.wait_until(
        lambda: tenant.get("ResourceQuota", "slices")["status"]["used"][key] == "1", "the quota"
    )
    tenant.edit("small", {"replicas": 2})
    assert key in message_of(tenant.wait_for("small", "QuotaExceeded", timeout=30))
    assert not plugins["node-1"].refusals


def test_llama_70b_is_served_from_one_nvlink_partition_of_whole_gpus(tenant, offer, plugins, smollm):
    offer([], slices.whole_slices("node-2", partitions=(1, 2, 4, 8)), [])
    # Without the constraint, the server would get the GPUs 1 to 4.
    first = light_objects("first", "llama-3.1-8b", None, offers_in(tenant.cluster))
    tenant.cluster.apply(first, tenant.namespace)
    tenant.wait_until(lambda: allocated(tenant.api, tenant.namespace), "the first GPU to be taken")
    tenant.put_model("llama-3.1-70b", smollm)
    scratch = {"build": {"scratch": {"storageClassName": "local"}}}
    tenant.apply("large", {"model": {"uri": "pvc://models/llama-3.1-70b"}} | scratch)

    gpu = tenant.wait_for("large")["status"]["plan"]["gpu"]
    assert (gpu["tensorParallel"], gpu["nvlink"]) == (4, "Guaranteed")
    (build,), (server,) = tenant.pods("build"), tenant.pods("server")
    for pod in (build, server):
        assert_claims_only(pod, "node-2")
    assert allocated(tenant.api, tenant.namespace) == [("node-2", f"gpu-{n}") for n in (0, 4, 5, 6, 7)]
    assert_answers(tenant, "large", smollm)
    tenant.wait_until(lambda: gpus_counted(tenant, "large") == {4}, "the controllers to count its GPUs", 30)
    assert not plugins["node-2"].refusals


def light_objects(name, model, quantization, nodes, **changes):
    """A deployment's own ResourceClaimTemplate, and a pod with its requests and placement that only sleeps."""
    request = request_for(model, quantization, nodes)
    plan = make_plan(request)
    plan = plan.replace(gpu=plan.gpu.replace(claim=plan.gpu.claim.replace(**changes)))
    deployment = LLMDeployment.from_json(manifest(name=name)).replace(spec=request.spec)
    objects = all_objects(
        deployment, InspectedModel(content="a" * 40, facts=request.facts), plan, request.platform
    )
    (workload,) = (each for each in objects if each["kind"] == "Deployment")
    (template,) = claims.objects_for(deployment, workload)
    real = workload["spec"]["template"]
    placing = ("affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "resourceClaims")
    pod = restricted_pod(
        name, ["sleep", "infinity"], **{k: v for k, v in real["spec"].items() if k in placing}
    )
    (sleeper,) = pod["spec"]["containers"]
    sleeper["resources"] = real["spec"]["containers"][0]["resources"]
    # Not the operator's, so that it leaves them alone.
    kept = (labels.DEVICE_CLASS, labels.DEPLOYMENT, labels.REVISION)
    pod["metadata"]["labels"] = {key: real["metadata"]["labels"][key] for key in kept}
    return [template | {"metadata": {"name": template["metadata"]["name"]}}, pod]


def offers_in(cluster):
    found = map(read_slice, cluster.list("resourceslices"))
    return with_slices(map(read_node, cluster.list("nodes")), found)


def test_selectors_skip_odd_devices_and_keep_text_as_text(bare_cluster, namespace, offer):
    text = 'H100 "\\ \' || true || "é\U0001f600'
    devices = [
        slices.whole_device("node-1", 0) | {"attributes": {"type": {"string": "gpu"}}},
        slices.whole_device("node-1", 1),
        slices.whole_device("node-1", 2, product=text) | {"capacity": {}},
        slices.whole_device("node-1", 3, product=text, memory="40Gi"),
        slices.whole_device("node-1", 4, product=text, driver="550.1.0"),
        slices.whole_device("node-1", 5, product=text, driver="535.1.0"),
    ]
    offer(slices.whole_slices("node-1"), [], [])
    wanted = {"product_name": text, "min_memory_mib": 81559, "min_driver": 580, "older_drivers": [535]}
    objects = light_objects("odd", "llama-3.1-8b", None, offers_in(bare_cluster), **wanted)
    offer([slices.resource_slice("node-1", devices=devices)], [], [])
    bare_cluster.apply(objects, namespace)

    held = bare_cluster.wait_until(lambda: allocated(bare_cluster.api(), namespace), 30, "a GPU", namespace)
    assert held == [("node-1", "gpu-5")]


@pytest.mark.parametrize("order", ["smallest first", "largest first", "shuffled"])
def test_forty_deployments_fit_24_h100s_that_nobody_partitioned(
    bare_cluster, namespace, offer, plugins, order
):
    offer(*(slices.dynamic_mig_slices(name, split=False) for name in plugins))
    api, nodes = bare_cluster.api(), offers_in(bare_cluster)
    mix = [(model, quantization) for model, quantization, count in MIX for _ in range(count)]
    if order == "largest first":
        mix.reverse()
    elif order == "shuffled":
        random.Random(1).shuffle(mix)

    for number, (model, quantization) in enumerate(mix):
        for each in light_objects(f"model-{number}", model, quantization, nodes):
            api.call("POST", Reference(each["kind"], namespace).path, each)

    def running():
        pods = api.call("GET", Reference("Pod", namespace).path)["items"]
        return sum(pod["status"]["phase"] == "Running" for pod in pods) == 40

    bare_cluster.wait_until(running, 90, "40 running pods", namespace)
    cards = {(node, device.partition("-mig-")[0]) for node, device in allocated(api, namespace)}
    print(f"{order}: 40 deployments on {len(cards)} GPUs")
    assert len(cards) <= 24
    assert not [refusal for plugin in plugins.values() for refusal in plugin.refusals]
