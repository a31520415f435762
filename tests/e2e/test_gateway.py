"""The chart's gateway, between unchanged clients and real pods."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from langchain_openai import ChatOpenAI
from openai.types import Completion, Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from llm_operator.api.frontend import IN_FLIGHT_METRIC, REQUESTS_METRIC
from llm_operator.local import installation
from llm_operator.local.cluster import RELEASE
from tests.chaos import machines
from tests.chaos.controllers import without_the_charts
from tests.support.cluster import new_namespace, restricted_pod
from tests.support.gateway_client import GatewayClient, metric
from tests.support.tenant import Tenant
from tests.support.traffic import Traffic

pytest_plugins = ["tests.standins.fixtures"]

HELLO = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}], "temperature": 0}
SHORT = HELLO | {"max_tokens": 8}
CUT_SHORT = "cut short after it had begun"
# Longer than a request to the API server may take.
FROZEN_SECONDS = 35


def ready(pods):
    return [
        pod
        for pod in pods
        if "deletionTimestamp" not in pod["metadata"]
        and any((each["type"], each["status"]) == ("Ready", "True") for each in pod["status"]["conditions"])
    ]


def gateways(cluster):
    return ready(cluster.list("pods", RELEASE, "app.kubernetes.io/component=gateway"))


def sharing_gateways(cluster):
    """The chart's two, once both reach Valkey."""

    def both():
        pods = gateways(cluster)
        return [metric(cluster, pod, "llm_gateway_redis_up") for pod in pods] == [1, 1] and pods

    return cluster.wait_until(both, 120, "two gateways that reach Valkey")


def validated(kind, response):
    """The client itself builds its types without checking them."""
    return kind.model_validate_json(response.text, strict=True)


def check_the_openai_client(client):
    """Returns the answer to SHORT."""
    whole = validated(ChatCompletion, client.chat.completions.with_raw_response.create(**SHORT))
    assert (whole.usage.completion_tokens, whole.choices[0].finish_reason) == (8, "length")

    streamed = SHORT | {"stream": True, "stream_options": {"include_usage": True}}
    with client.chat.completions.with_streaming_response.create(**streamed) as response:
        *events, done = (line.removeprefix("data: ") for line in response.iter_lines() if line)
    *chunks, last = (ChatCompletionChunk.model_validate_json(event, strict=True) for event in events)
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert (text, last.usage, done) == (whole.choices[0].message.content, whole.usage, "[DONE]")

    completion = client.completions.with_raw_response.create(model="chat", prompt="Hello", max_tokens=3)
    assert validated(Completion, completion).usage.completion_tokens == 3
    listed = json.loads(client.models.with_raw_response.list().text)["data"]
    assert [Model.model_validate(each, strict=True).id for each in listed] == ["chat"]
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").chat.completions.create(**SHORT)
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(**SHORT | {"model": "absent"})
    return text


def check_langchain(holder, expected):
    with openai.DefaultHttpxClient(trust_env=False) as without_proxy:
        options = {"temperature": 0, "max_tokens": 8, "max_retries": 0, "http_client": without_proxy}
        chat = ChatOpenAI(model="chat", base_url=holder.url, api_key=holder.key, **options)
        answer = chat.invoke("Hello")
        assert (answer.content, answer.usage_metadata["output_tokens"]) == (expected, 8)
        assert "".join(chunk.content for chunk in chat.stream("Hello")) == expected


def asker():
    """Every other request is a stream. No two prompts begin alike, so that they spread over the pods."""
    numbers = itertools.count()

    def ask(client, model):
        number, reasons = next(numbers), []
        request = {"model": model, "prompt": f"{number} " + "word " * 40, "max_tokens": 50}
        if number % 2:
            return client.completions.create(**request).choices[0].finish_reason
        try:
            for chunk in client.completions.create(**request, stream=True):
                reasons.append(chunk.choices[0].finish_reason)
        except openai.APIError:
            if not reasons:
                raise
            return CUT_SHORT
        return reasons[-1]

    return ask


def check_the_loss_of_a_pod(tenant, holder):
    cluster, clients = tenant.cluster, 8
    victim, _ = pods = tenant.pods("server")
    with Traffic(holder, "chat", asker(), clients) as traffic:
        tenant.wait_until(
            lambda: all(
                metric(cluster, pod, name) for name in (REQUESTS_METRIC, IN_FLIGHT_METRIC) for pod in pods
            ),
            "both pods to be at work",
        )
        containers = [
            each["containerID"].partition("://")[2] for each in victim["status"]["containerStatuses"]
        ]
        machines.signal_containers(cluster, victim["spec"]["nodeName"], "KILL", containers)
        tenant.wait_until(
            lambda: all(
                each["lastState"] or "terminated" in each["state"]
                for each in tenant.get("Pod", victim["metadata"]["name"])["status"]["containerStatuses"]
            ),
            "the kubelet to notice",
        )
        traffic.wait_for(traffic.total + 2 * clients)
    print(f"With a pod killed: {dict(traffic.answers)}")
    assert not traffic.failures
    assert set(traffic.answers) - {CUT_SHORT} == {"length"}


def test_a_deployment_wakes_serves_unchanged_clients_and_loses_a_pod(tenant, llama):
    """One test, as the three share the costly start."""
    tenant.apply("chat", llama | {"autoscaling": {"minReplicas": 0, "maxReplicas": 1, "idleSeconds": 10}})
    holder = GatewayClient(tenant)
    tenant.wait_for("chat", "Idle", timeout=300)
    with holder.client("chat") as client:
        tenant.wait_until(lambda: not tenant.list("Pod", "app.kubernetes.io/component=server"), "a free GPU")
        asked = time.monotonic()
        first = client.chat.completions.create(**SHORT)
        print(f"Woken and answered in {time.monotonic() - asked:.1f} s")

        tenant.edit("chat", {"autoscaling": None, "replicas": 2})
        # On a slow machine it may have gone idle again before the edit.
        tenant.wait_until(lambda: len(ready(tenant.pods("server"))) == 2, "two pods", 180)
        tenant.wait_for("chat")
        assert check_the_openai_client(client) == first.choices[0].message.content != ""
    check_langchain(holder, first.choices[0].message.content)
    check_the_loss_of_a_pod(tenant, holder)


@pytest.fixture
def two_gateways(cluster):
    """New ones, whose metrics hold nothing of earlier tests."""
    cluster.kubectl("delete", "pod", f"-n={RELEASE}", "--selector=app.kubernetes.io/component=gateway")
    return sharing_gateways(cluster)


@pytest.mark.alone
@pytest.mark.long
def test_a_valkey_of_the_users_own_takes_the_place_of_the_charts(cluster, namespace):
    command = ["valkey-server", "--save", "", "--requirepass", "sesame"]
    cluster.apply(restricted_pod("valkey", command, image=installation.valkey_image().name), namespace)
    address = cluster.wait_until(lambda: cluster.get("pod", "valkey", namespace)["status"]["podIP"])
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "valkey"}}
    cluster.apply(secret | {"stringData": {"url": f"redis://:sesame@{address}:6379"}}, RELEASE)
    try:
        cluster.install_chart("--set=gateway.redis.secretName=valkey")
        assert not cluster.get("deployment", f"{RELEASE}-valkey", RELEASE)
        addresses = [pod["status"]["podIP"] for pod in sharing_gateways(cluster)]
        ask = ["exec", "valkey", f"-n={namespace}", "--", "valkey-cli", "-a", "sesame", "client", "list"]
        cluster.wait_until(lambda: all(f"addr={each}:" in cluster.kubectl(*ask) for each in addresses))
    finally:
        cluster.install_chart("--reset-values")
        cluster.kubectl("delete", "secret", "valkey", f"--namespace={RELEASE}")


def client_for_each(pods, cluster, holder):
    ports = (cluster.forward(pod["status"]["podIP"], 8080) for pod in pods)
    return [holder.client("chat", f"http://127.0.0.1:{port}/v1") for port in ports]


def spend_until_refused(client):
    """The tokens of each answer."""
    spent = []
    while True:
        try:
            spent.append(client.chat.completions.create(**HELLO | {"temperature": 1}, max_tokens=20).usage)
        except openai.RateLimitError as refusal:
            if "has spent" in refusal.message:
                return [usage.total_tokens for usage in spent]
            time.sleep(0.05)


@pytest.mark.alone
@pytest.mark.long
def test_two_gateways_keep_tenants_apart_and_share_a_limit(tenant, llama, smollm, two_gateways):
    cluster = tenant.cluster

    def tokens(team, key):
        labels = {"namespace": team.namespace, "key": key, "model": "chat"}
        return [metric(cluster, pod, "llm_gateway_tokens_total", **labels) for pod in two_gateways]

    def ask(client, request):
        response = client.chat.completions.with_raw_response.create(**request)
        return response.headers["X-LLM-Cache"], response.parse().usage.total_tokens

    with new_namespace(cluster) as namespace:
        other = Tenant(cluster, namespace)
        other.put_model("llama-3.1-8b", smollm)
        spec = llama | {"gateway": {"cache": {"ttlSeconds": 600}}}
        tenant.apply("chat", spec | {"serving": {"modelNames": ["private"]}})
        other.apply("chat", spec)
        for team in (tenant, other):
            team.wait_for("chat")
        ours, theirs = (
            client_for_each(two_gateways, cluster, GatewayClient(team)) for team in (tenant, other)
        )

        for own, foreign in zip(ours, theirs, strict=True):
            assert [model.id for model in own.models.list()] == ["chat", "private"]
            assert [model.id for model in foreign.models.list()] == ["chat"]
            with pytest.raises(openai.NotFoundError):
                foreign.chat.completions.create(**SHORT | {"model": "private"})

        verdict, cost = ask(ours[0], SHORT)
        assert verdict == "miss"
        tenant.wait_until(lambda: ask(ours[0], SHORT)[0] == "hit", "the entry")
        assert ask(ours[1], SHORT) == ("hit", cost)
        before = tokens(tenant, "app")
        assert (before[0] >= cost, before[1], tokens(other, "app")) == (True, 0, [0, 0])
        assert ask(theirs[1], SHORT) == ("miss", cost)
        tenant.wait_until(lambda: tokens(other, "app") == [0, cost], "the other tenant's usage")
        assert tokens(tenant, "app") == before

    limit = 2000
    limited = client_for_each(
        two_gateways, cluster, GatewayClient(tenant, f"--tokens-per-minute={limit}", name="few")
    )
    with ThreadPoolExecutor(8) as pool:
        costs = [*itertools.chain(*pool.map(spend_until_refused, limited * 4))]
    print(f"{sum(costs)} tokens under a limit of {limit}, at {max(costs)} a request: {tokens(tenant, 'few')}")
    assert limit <= sum(costs) <= limit + 2 * max(costs)
    tenant.wait_until(lambda: sum(tokens(tenant, "few")) == sum(costs), "the metrics to agree")


@pytest.mark.alone
@pytest.mark.long
def test_the_gateway_serves_on_without_the_controller_and_the_api_server(tenant, llama):
    cluster = tenant.cluster
    tenant.apply("chat", llama)
    tenant.wait_for("chat")
    before = [pod["status"]["containerStatuses"] for pod in sharing_gateways(cluster)]
    with Traffic(GatewayClient(tenant), "chat", asker()) as traffic, without_the_charts(cluster):
        traffic.wait_for(traffic.total + 20)
        with machines.api_server_frozen(cluster):
            time.sleep(FROZEN_SECONDS)
            traffic.wait_for(traffic.total + 20)
        machines.restart_api_server(cluster)
        # It is watching again.
        GatewayClient(tenant, name="later").client("chat").close()
    print(f"Without the control plane: {dict(traffic.answers)}")
    assert (set(traffic.answers), traffic.failures) == ({"length"}, {})
    assert [pod["status"]["containerStatuses"] for pod in gateways(cluster)] == before
