"""Who gets an answer from a deployment's own ports, where the network plugin enforces no NetworkPolicy."""

import json

import pytest

from llm_operator.local.cluster import RELEASE
from tests.support.cluster import new_namespace, restricted_pod
from tests.support.gateway_client import GatewayClient
from tests.support.tenant import Tenant

pytest_plugins = ["tests.standins.fixtures"]

HELLO = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}
OPENAI, HTTP, GRPC, METRICS = 8080, 8000, 8001, 8002
# Prints the ports that serve it. gRPC answers HTTP/2's preface with its settings.
CLIENT = r"""
import json, socket, sys
from concurrent.futures import ThreadPoolExecutor

def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: chat\r\n\r\n".encode(), b"HTTP/1.1 200"

def is_served(port, request, wanted):
    try:
        with socket.create_connection((sys.argv[1], port), 30) as connection:
            connection.sendall(request)
            answer = connection.recv(64)
            return bool(answer) and answer.startswith(wanted)
    except ConnectionError:
        return False

asked = {
    8080: get("/v1/models"),
    8000: get("/v2/health/ready"),
    8001: (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", b""),
    8002: get("/metrics"),
}
with ThreadPoolExecutor(4) as pool:
    served = pool.map(lambda port: is_served(port, *asked[port]), asked)
print(json.dumps([port for port, yes in zip(asked, served) if yes]))
"""


def start_client(tenant, name):
    tenant.cluster.apply(restricted_pod(name, ["sleep", "inf"]), tenant.namespace)
    tenant.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=120s")


def served(tenant, client, host):
    arguments = ("exec", f"--namespace={tenant.namespace}", client, "--", "python3", "-c", CLIENT, host)
    return {*json.loads(tenant.cluster.kubectl(*arguments))}


def identity(pod):
    return pod["metadata"]["uid"], [each["restartCount"] for each in pod["status"]["containerStatuses"]]


@pytest.fixture
def other(cluster):
    with new_namespace(cluster) as namespace:
        yield Tenant(cluster, namespace)


def test_only_named_peers_reach_a_pod_and_a_change_restarts_nothing(tenant, llama, other):
    tenant.apply("chat", llama)
    start_client(other, "search")
    tenant.wait_for("chat")
    (pod,) = tenant.pods("server")
    address = pod["status"]["podIP"]

    def comes_to(ports):
        tenant.wait_until(lambda: served(other, "search", address) == ports, f"the ports {ports}")

    assert served(other, "search", address) == set()
    with GatewayClient(tenant).client("chat") as client:
        assert client.chat.completions.create(**HELLO).usage.completion_tokens == 2

    peer = {"namespace": other.namespace, "podLabels": {"app": "search"}}
    tenant.edit("chat", {"peers": [peer]})
    comes_to({OPENAI, HTTP, GRPC})
    # The Service keeps the caller's address.
    service = tenant.get("Service", "chat")["spec"]["clusterIP"]
    only_triton = CLIENT.replace('8080: get("/v1/models"),', "").replace('8002: get("/metrics"),', "")
    through_service = ("exec", f"--namespace={other.namespace}", "search", "--", "python3", "-c", only_triton)
    assert json.loads(other.cluster.kubectl(*through_service, service)) == [HTTP, GRPC]

    tenant.edit("chat", {"peers": [peer | {"ports": [METRICS]}]})
    comes_to({METRICS})
    other.kubectl("label", "pod/search", "app=retired", "--overwrite")
    comes_to(set())
    assert [*map(identity, tenant.pods("server"))] == [identity(pod)]


@pytest.mark.long
@pytest.mark.alone
def test_a_lost_signing_key_is_replaced_and_no_pod_restarts(tenant, llama):
    def trusted():
        return tenant.pods("server")[0]["metadata"]["annotations"]["llmoperator.dev/gateway-key"]

    tenant.apply("chat", llama)
    tenant.wait_for("chat")
    (pod,), first = tenant.pods("server"), trusted()
    with GatewayClient(tenant).client("chat") as client:
        tenant.cluster.kubectl("delete", "secret", f"{RELEASE}-signing-key", f"--namespace={RELEASE}")
        tenant.wait_until(lambda: trusted() != first, "a new key")
        assert client.chat.completions.create(**HELLO).usage.completion_tokens == 2
        assert [*map(identity, tenant.pods("server"))] == [identity(pod)]

        # The revision's template still names the lost key.
        tenant.kubectl("delete", "pod", pod["metadata"]["name"])
        tenant.kubectl("wait", "--for=condition=Ready", "pod", "-lapp.kubernetes.io/component=server")
        assert (
            client.with_options(max_retries=3).chat.completions.create(**HELLO).usage.completion_tokens == 2
        )
