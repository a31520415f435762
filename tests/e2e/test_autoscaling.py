"""The real HorizontalPodAutoscaler and API aggregator, on the controller's own metrics API."""

import base64
import contextlib
import http.client
import json
import ssl
import time
from datetime import UTC, datetime, timedelta

import pytest

from llm_operator.api.frontend import IN_FLIGHT_METRIC, KV_CACHE_METRIC
from llm_operator.api.quantities import parse_quantity
from llm_operator.controller.custom_metrics import certificates, registration
from llm_operator.controller.custom_metrics.routes import API_VERSION
from llm_operator.local.paths import PKI, Folder
from llm_operator.local.subprocesses import LocalError
from tests.standins.nodes import CARDS, NODES
from tests.support.cluster import new_namespace
from tests.support.statuses import is_true
from tests.support.tenant import Tenant
from tests.support.traffic import Traffic

pytest_plugins = ["tests.standins.fixtures"]
pytestmark = pytest.mark.alone

OPERATOR = "llm-operator"
API_SERVICE = registration.API_SERVICE.name
HOST = f"{OPERATOR}-metrics-api.{OPERATOR}.svc"
SCALING = {"maxReplicas": 3, "metrics": [{"type": "Concurrency", "target": 2}], "scaleDownSeconds": 3}


@pytest.fixture(scope="module")
def team(gpu_cluster, smollm):
    """On time-sliced GPUs, where the KV cache is capped, so that a few requests show in its use."""
    labels, _ = NODES["node-3"]
    sliced = {"nvidia.com/gpu.sharing-strategy": "time-slicing", "nvidia.com/gpu.replicas": 2}
    gpu_cluster.give_gpus("node-3", labels | sliced, {"nvidia.com/gpu": 2 * CARDS})
    try:
        with new_namespace(gpu_cluster) as namespace:
            team = Tenant(gpu_cluster, namespace)
            team.put_model("llama-3.1-8b", smollm)
            model = {"uri": "pvc://models/llama-3.1-8b"}
            team.apply("chat", {"model": model, "gpu": {"partition": "Shared"}, "autoscaling": SCALING})
            team.wait_for("chat")
            yield team
    finally:
        gpu_cluster.give_gpus("node-3", *NODES["node-3"])


def ask_at_length(client, model):
    stream = client.completions.create(model=model, prompt="word " * 1000, max_tokens=150, stream=True)
    return [chunk.choices[0].finish_reason for chunk in stream][-1]


def autoscaler(team):
    return team.list("HorizontalPodAutoscaler")[0]


def wait_for_metrics(team):
    path = f"/apis/{API_VERSION}/namespaces/{team.namespace}/pods/*/{IN_FLIGHT_METRIC}"
    team.wait_until(
        lambda: json.loads(team.cluster.kubectl("get", "--raw", path))["items"],
        "the API server to pass on a metric",
    )


def test_the_hpa_goes_from_one_replica_to_three_and_back(team):
    def wait_for_size(size):
        def reached():
            status = team.get("LLMDeployment", "chat")["status"]
            return status["replicas"] == status["readyReplicas"] == size

        team.wait_until(reached, f"{size} replicas")

    with Traffic(team, "chat", ask_at_length, clients=1) as steady:
        team.wait_until(lambda: is_true(team.get("LLMDeployment", "chat"), "Autoscaling"), "a metric")
        assert len(team.pods("server")) == 1
        with Traffic(team, "chat", ask_at_length, clients=5) as peak:
            wait_for_size(3)
        wait_for_size(1)
        steady.wait_for(steady.total + 2)
    assert not steady.failures + peak.failures
    assert set(steady.answers + peak.answers) == {"length"}


def test_the_kv_cache_reaches_the_hpa(team):
    def usage():
        (metric,) = (each["pods"] for each in autoscaler(team)["status"]["currentMetrics"])
        return metric["metric"]["name"] == KV_CACHE_METRIC and parse_quantity(
            metric["current"]["averageValue"]
        )

    team.edit("chat", {"autoscaling": {"metrics": [{"type": "KVCache", "target": 80}]}})
    with Traffic(team, "chat", ask_at_length, clients=3):
        assert team.wait_until(usage, "the cache's use") < 0.8


def test_only_the_aggregators_certificate_is_answered(team):
    wait_for_metrics(team)
    cluster = team.cluster
    authority = base64.b64decode(cluster.get("apiservice", API_SERVICE)["spec"]["caBundle"]).decode()
    port, pki = cluster.forward(f"{HOST}.cluster.local", 443), Folder(cluster.directory).on_host(PKI)

    def status(caller):
        context = ssl.create_default_context(cadata=authority)
        context.check_hostname = False
        if caller:
            context.load_cert_chain(pki / f"{caller}.crt", pki / f"{caller}.key")
        with contextlib.closing(
            http.client.HTTPSConnection("127.0.0.1", port, context=context)
        ) as connection:
            connection.request("GET", f"/apis/{API_VERSION}")
            return connection.getresponse().status

    assert status("front-proxy") == 200
    for caller in (None, "admin"):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            status(caller)


def test_an_old_certificate_gets_a_successor_that_the_api_server_trusts(team):
    old = certificates.issue(HOST, datetime.now(UTC) - certificates.RENEW_AFTER - timedelta(days=1))
    path = f"/api/v1/namespaces/{OPERATOR}/secrets/{OPERATOR}-metrics-api"
    team.api.call("PUT", path, team.api.call("GET", path) | {"data": certificates.to_secret([old])})

    def trusts_both():
        both = certificates.from_secret(team.api.call("GET", path)["data"], datetime.now(UTC))
        bundle = team.cluster.get("apiservice", API_SERVICE)["spec"]["caBundle"]
        return len(both) == 2 and both[0] == old and bundle == certificates.bundle(both)

    team.wait_until(trusts_both, "a second certificate")
    wait_for_metrics(team)


def test_another_adapters_apiservice_is_left_alone(team):
    cluster = team.cluster

    def register(version):
        name = f"{version}.custom.metrics.k8s.io"
        spec = {"group": "custom.metrics.k8s.io", "version": version, "groupPriorityMinimum": 100}
        spec |= {"versionPriority": 100, "service": {"namespace": team.namespace, "name": "adapter"}}
        kind = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
        cluster.apply(kind | {"metadata": {"name": name}, "spec": spec})
        return cluster.get("apiservice", name)

    wait_for_metrics(team)
    try:
        older = register("v1beta1")
        team.wait_until(lambda: not cluster.get("apiservice", API_SERVICE), "ours to be withdrawn")
        same_name = register("v1beta2")
        cluster.kubectl("delete", "apiservice", older["metadata"]["name"])
        time.sleep(1.5 * registration.POLL_SECONDS * registration.POLLS_PER_READ)
        now = cluster.get("apiservice", API_SERVICE)
        assert (now["metadata"]["uid"], now["spec"]) == (same_name["metadata"]["uid"], same_name["spec"])
    finally:
        cluster.kubectl(
            "delete", "apiservice", "v1beta1.custom.metrics.k8s.io", API_SERVICE, "--ignore-not-found"
        )
    wait_for_metrics(team)


def test_a_namespace_can_be_deleted_after_helm_uninstall(team):
    cluster = team.cluster
    wait_for_metrics(team)
    own = [
        ("apiservice", API_SERVICE),
        ("lease", OPERATOR, OPERATOR),
        ("secret", f"{OPERATOR}-metrics-api", OPERATOR),
    ]
    # So that they also go if the controller has no time to remove anything.
    role = cluster.get("clusterrole", OPERATOR)["metadata"]["uid"]
    assert [cluster.get(*each)["metadata"]["ownerReferences"][0]["uid"] for each in own] == [role] * 3
    try:
        cluster.helm("uninstall", OPERATOR, f"--namespace={OPERATOR}")
        with new_namespace(cluster) as namespace:
            cluster.wait_until(lambda: not any(cluster.get(*each) for each in own), what="nothing to be left")
        cluster.wait_until(lambda: not cluster.get("namespace", namespace), what="the namespace to go")
    finally:
        cluster.install_chart()
    wait_for_metrics(team)


def test_the_controller_may_touch_no_other_secret(cluster):
    account = f"--as=system:serviceaccount:{OPERATOR}:{OPERATOR}"

    def may(verb, what, namespace=OPERATOR):
        with contextlib.suppress(LocalError):
            return (
                cluster.kubectl("auth", "can-i", account, verb, what, f"--namespace={namespace}").strip()
                == "yes"
            )
        return False

    own = f"secret/{OPERATOR}-metrics-api"
    assert may("get", own)
    refused = [("get", own, "default"), ("get", "secret/other"), ("list", "secrets"), ("create", "secrets")]
    assert not [question for question in refused if may(*question)]
