"""The chart's default gateway and its Valkey, through the loss of a pod and the drain of a node."""

import contextlib
import functools
import socket
import time

import openai
import pytest

from llm_operator.local.cluster import RELEASE
from tests.chaos import machines
from tests.e2e.test_gateway import CUT_SHORT, SHORT, asker, client_for_each, gateways, ready, sharing_gateways
from tests.support.gateway_client import GatewayClient
from tests.support.traffic import Traffic

pytest_plugins = ["tests.standins.fixtures"]

ALLOWANCE = 6
LOST = "lost with its connection"


def valkeys(cluster):
    return ready(cluster.list("pods", RELEASE, "app.kubernetes.io/component=valkey"))


def name_of(pod):
    return pod["metadata"]["name"]


def ask_valkey(cluster, *command):
    script = 'VALKEYCLI_AUTH="$(cat /secrets/valkey-password)" exec valkey-cli "$@"'
    in_pod = ["exec", name_of(valkeys(cluster)[0]), f"-n={RELEASE}", "--", "sh", "-c", script, "sh"]
    return cluster.kubectl(*in_pod, *command).split()


def stretch_the_minute(cluster, namespace, key):
    """Dates the key's requests an hour ahead, so that they still count however slow the machine is."""
    script = """
        for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
          if field:sub(1, 1) == 'r' then
            redis.call('HSET', KEYS[1], 'r' .. (field:sub(2) + 3600), redis.call('HGET', KEYS[1], field))
            redis.call('HDEL', KEYS[1], field)
          end
        end"""
    assert not ask_valkey(cluster, "eval", script, "1", f"llm:limits:{namespace}:{key}")


@contextlib.contextmanager
def cordoned(cluster, *nodes):
    cluster.kubectl("cordon", *nodes)
    try:
        yield
    finally:
        cluster.kubectl("uncordon", *nodes)


def move_valkey(cluster, node):
    with cordoned(cluster, *(each.name for each in cluster.nodes if each.name != node)):
        cluster.kubectl("delete", "pod", f"-n={RELEASE}", "--selector=app.kubernetes.io/component=valkey")
        cluster.wait_until(lambda: valkeys(cluster)[0]["spec"]["nodeName"] == node, what="Valkey to move")


def kill_outright(cluster, pod):
    """Returns once the Service leads there no more."""
    containers = [each["containerID"].partition("://")[2] for each in pod["status"]["containerStatuses"]]
    machines.signal_containers(cluster, pod["spec"]["nodeName"], "KILL", containers)
    cluster.kubectl("delete", "pod", name_of(pod), f"-n={RELEASE}", "--force", "--grace-period=0")
    endpoint = f"{pod['status']['podIP']}:8080"
    cluster.wait_until(
        lambda: endpoint not in cluster.run_inside("nft", "list", "table", "ip", "kube-proxy"),
        what="kube-proxy to drop the pod",
    )


def noting_losses(losses):
    """Notes when each request began whose connection was refused or broke. Any other error is raised."""
    ask = asker()

    def noted(client, model):
        began = time.monotonic()
        try:
            if (outcome := ask(client, model)) != CUT_SHORT:
                return outcome
        except openai.APIConnectionError:
            pass
        losses.append(began)
        return LOST

    return noted


def requests_left(client):
    response = client.chat.completions.with_raw_response.create(**SHORT)
    return int(response.headers["x-ratelimit-remaining-requests"])


@pytest.mark.alone
@pytest.mark.long
def test_requests_and_limits_outlast_a_killed_gateway_and_the_drain_of_the_others_node(tenant, llama):
    cluster, losses = tenant.cluster, []
    assert len(gateways(cluster)) == 2
    victim, survivor = pods = sharing_gateways(cluster)
    node = survivor["spec"]["nodeName"]
    assert victim["spec"]["nodeName"] != node
    tenant.apply("chat", llama)
    move_valkey(cluster, node)
    tenant.wait_for("chat")
    sharing_gateways(cluster)
    holder, direct = GatewayClient(tenant), GatewayClient(tenant, name="direct")
    client_for_each(pods, cluster, holder)
    direct.url = f"http://127.0.0.1:{cluster.forward(survivor['status']['podIP'], 8080)}/v1"
    limited = GatewayClient(tenant, f"--requests-per-minute={ALLOWANCE}", name="few")
    first_clients = client_for_each(pods, cluster, limited)

    with Traffic(holder, "chat", noting_losses(losses), clients=6) as traffic:
        with Traffic(direct, "chat", asker(), clients=2) as to_survivor:
            assert [requests_left(client) for client in first_clients * 2] == [5, 4, 3, 2]
            stretch_the_minute(cluster, tenant.namespace, "few")
            kill_outright(cluster, victim)
            dropped_at = time.monotonic()
        with cordoned(cluster, node):
            # Only the release's pods: the tenant's one replica is not what is tested.
            release = f"--pod-selector=app.kubernetes.io/instance={RELEASE}"
            cluster.kubectl("drain", node, release, "--ignore-daemonsets", "--timeout=3m")
            successors = sharing_gateways(cluster)
            left = [requests_left(client) for client in client_for_each(successors, cluster, limited)]
            traffic.wait_for(traffic.total + 20)

    print(f"{dict(traffic.answers)}, and {to_survivor.total} to the survivor")
    assert not {*map(name_of, pods)} & {*map(name_of, successors)}
    assert valkeys(cluster)[0]["spec"]["nodeName"] != node
    assert (traffic.failures, set(traffic.answers) - {LOST}) == ({}, {"length"})
    assert [began for began in losses if began > dropped_at] == []
    assert (to_survivor.failures, set(to_survivor.answers)) == ({}, {"length"})
    # No process that saw the first four requests is left.
    assert left == [1, 0]


@pytest.mark.alone
@pytest.mark.long
def test_valkey_hands_its_data_to_its_successor(cluster):
    ask = functools.partial(ask_valkey, cluster)
    (old,) = valkeys(cluster)
    assert ask("set", "llm:test", "kept", "ex", "600") == ["OK"]
    cluster.kubectl("delete", "pod", name_of(old), f"-n={RELEASE}")
    cluster.wait_until(lambda: valkeys(cluster), what="the successor")
    assert ask("getdel", "llm:test") == ["kept"]
    assert ask("config", "get", "maxmemory") == ["maxmemory", str(128 << 20)]
    sharing_gateways(cluster)


def test_valkey_answers_the_gateways_and_nobody_without_its_password(cluster):
    """The local cluster enforces no NetworkPolicy."""
    assert sharing_gateways(cluster) == gateways(cluster)
    port = cluster.forward(f"{RELEASE}-valkey.{RELEASE}.svc.cluster.local", 6379)
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(b"KEYS *\r\n")
        assert connection.recv(100).startswith(b"-NOAUTH")
