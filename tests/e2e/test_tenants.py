"""What a tenant can do to another, or to itself, through the gateway with the chart's default values."""

import hashlib
import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from click.testing import CliRunner

from llm_operator.api.schema import API_VERSION
from llm_operator.cli import main
from llm_operator.local.cluster import RELEASE
from tests.support.cluster import new_namespace
from tests.support.gateway_client import GatewayClient
from tests.support.noisy_tenant import costly_deployments, costly_patterns, stalled_uploads
from tests.support.statuses import conditions_of
from tests.support.tenant import Tenant

pytest_plugins = ["tests.standins.fixtures"]
pytestmark = [pytest.mark.alone, pytest.mark.long]

EMAIL = r"[\pL\pN._%+-]{1,64}@[\pL\pN.-]{1,255}\.\pL{2,24}"
GATEWAY = [f"deployment/{RELEASE}-gateway", f"--namespace={RELEASE}"]


@pytest.fixture(scope="module")
def team(gpu_cluster, smollm):
    """A tenant whose model `chat` is in service."""
    with new_namespace(gpu_cluster) as namespace:
        tenant = Tenant(gpu_cluster, namespace)
        tenant.put_model("llama-3.1-8b", smollm)
        tenant.apply("chat", {"model": {"uri": "pvc://models/llama-3.1-8b"}})
        tenant.wait_for("chat", timeout=300)
        yield tenant


def outcome(client, prompt="Hello"):
    try:
        return client.completions.create(model="chat", prompt=prompt, max_tokens=1, timeout=20).object
    except openai.APIStatusError as error:
        return error.code
    except openai.APIConnectionError as error:
        return type(error).__name__


def gateway_urls(cluster):
    """Of each replica, as the Service may lead to any."""
    pods = cluster.list("pods", RELEASE, "app.kubernetes.io/component=gateway")
    addresses = [pod["status"]["podIP"] for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    return [f"http://127.0.0.1:{cluster.forward(address, 8080)}/v1" for address in addresses]


def restart_gateways(cluster):
    cluster.kubectl("rollout", "restart", *GATEWAY)
    cluster.kubectl("rollout", "status", *GATEWAY, "--timeout=120s")


def test_a_copied_hash_opens_nothing_after_its_key_is_made_again_and_the_gateway_restarts(team, tenant):
    cluster, plain_token, bound_token = team.cluster, secrets.token_hex(16), secrets.token_hex(16)

    def copy_and_restore(name, sha256):
        key = {"apiVersion": API_VERSION, "kind": "LLMAccessKey", "metadata": {"name": name}}
        for holder in (team, tenant):
            cluster.apply(key | {"spec": {"sha256": sha256}}, holder.namespace)
        team.kubectl("delete", "llmaccesskey", name)
        cluster.apply(key | {"spec": {"sha256": sha256}}, team.namespace)
        restart_gateways(cluster)

    def models_for(token, url):
        direct = openai.DefaultHttpxClient(trust_env=False)
        with openai.OpenAI(base_url=url, api_key=token, http_client=direct) as client:
            return [model.id for model in client.models.list()]

    copy_and_restore("plain", hashlib.sha256(plain_token.encode()).hexdigest())
    for url in gateway_urls(cluster):
        with pytest.raises(openai.AuthenticationError, match="--token-stdin"):
            models_for(plain_token, url)

    arguments = ["keys", "create", "bound", "-n", team.namespace, "--token-stdin", "-o", "json"]
    made = json.loads(CliRunner().invoke(main, arguments, input=bound_token).stdout)
    copy_and_restore("bound", made["manifest"]["spec"]["sha256"])
    for url in gateway_urls(cluster):
        assert models_for(bound_token, url) == ["chat"]


def test_one_key_s_stalled_uploads_leave_room_for_the_other_keys_of_its_namespace(team):
    url, other = gateway_urls(team.cluster)[0], GatewayClient(team, name="other")
    for name, options in {"limited": ["--max-concurrent=1"], "unlimited": []}.items():
        hog = GatewayClient(team, *options, name=name)
        hog.client("chat", url).close()
        with other.client("chat", url) as client, stalled_uploads(url, hog.key):
            assert outcome(client) == "text_completion"


def test_a_filter_that_is_too_large_leaves_the_last_good_one_also_after_restarts(team):
    holder, cluster = GatewayClient(team, name="filtered"), team.cluster

    def check():
        for url in gateway_urls(cluster):
            with holder.client("chat", url) as client:
                team.wait_until(
                    lambda: outcome(client, "zoë@exämple.org") == "content_filter", "a denial", 20
                )
                assert outcome(client) == "text_completion"

    try:
        team.edit("chat", {"gateway": {"filter": {"denyPatterns": [EMAIL]}}})
        team.wait_for("chat", timeout=30)
        check()
        team.edit("chat", {"gateway": {"filter": {"denyPatterns": costly_patterns(0)}}})
        stalled = team.wait_for("chat", "FilterTooLarge", "compile", timeout=30)
        assert conditions_of(stalled)["Available"]["status"] == "True"
        cluster.restart_controller()
        restart_gateways(cluster)
        check()
    finally:
        team.edit("chat", {"gateway": None})
        team.wait_for("chat")


def test_a_tenant_s_costly_patterns_and_stalled_uploads_fail_no_request_of_another(team, tenant):
    cluster, hog, url = team.cluster, GatewayClient(tenant), gateway_urls(team.cluster)[0]
    first, *deployments = costly_deployments(tenant.namespace, 50)
    cluster.apply(first)
    hog.client("costly-0", url).close()
    with (
        GatewayClient(team).client("chat", url) as client,
        stalled_uploads(url, hog.key),
        ThreadPoolExecutor(5) as pool,
    ):
        applying, outcomes = pool.submit(cluster.apply, deployments), []
        while len(outcomes) < 500 or not applying.done():
            outcomes += pool.map(outcome, [client] * 4)
            assert set(outcomes) == {"text_completion"}
        applying.result()
        hog.client("costly-49", url).close()
        assert outcome(client) == "text_completion"
