"""Two replicas and one Lease, and watches that break."""

import asyncio
import contextlib
import json

import pytest

from llm_operator.controller.informer import kopf_watch, watches
from llm_operator.controller.informer.cache import Cache
from llm_operator.kube.client import Client
from llm_operator.kube.credentials import load_configuration
from llm_operator.kube.kinds import Reference
from llm_operator.local.paths import API_PORT, PKI, Folder

OPERATOR = "llm-operator"


def leaders(cluster):
    """By pod, what its gauge says."""
    found = {}
    for pod in cluster.list("pods", OPERATOR, "app.kubernetes.io/component=controller"):
        name = pod["metadata"]["name"]
        page = cluster.api().call("GET", f"/api/v1/namespaces/{OPERATOR}/pods/{name}:8080/proxy/metrics")
        found[name] = b"\nllm_operator_leader 1.0\n" in page
    return found


def wait_for_one_leader(cluster):
    return cluster.wait_until(
        lambda: sorted((now := leaders(cluster)).values()) == [False, True] and now, what="one leader of two"
    )


@pytest.mark.alone
def test_the_other_replica_takes_over_without_waiting_for_the_lease_to_expire(cluster, tenant):
    follower, leader = sorted(before := wait_for_one_leader(cluster), key=before.get)
    lease = Reference("Lease", OPERATOR, OPERATOR)
    assert tenant.api.call("GET", lease.path)["spec"]["holderIdentity"] == leader

    changes = tenant.api.watch(Reference("Lease", OPERATOR).path)
    next(changes)
    cluster.kubectl("delete", "pod", leader, f"--namespace={OPERATOR}", "--wait=false")
    holders = (holder for _, each in changes if (holder := each["spec"]["holderIdentity"]) != leader)
    assert next(holders) == ""
    successor = next(holders)
    changes.close()

    tenant.apply("chat", {"model": {"uri": "pvc://absent/model"}})
    tenant.wait_until(lambda: tenant.get("LLMDeployment", "chat")["status"]["conditions"], "a pass")
    after = wait_for_one_leader(cluster)
    assert (after[successor], follower in after, leader in after) == (True, True, False)


class Wire:
    """Leads to the API server. What was open when it fell silent stays open, and never speaks again."""

    def __init__(self, port):
        self._port, self._era, self._writers = port, 0, []
        self.is_down = False

    def fall_silent(self):
        self._era += 1

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def connect(self, reader, writer):
        if self.is_down:
            writer.close()
            return
        era, (far_reader, far_writer) = self._era, await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [writer, far_writer]

        async def relay(source, sink):
            with contextlib.suppress(OSError):
                while data := await source.read(65536):
                    if era == self._era:
                        sink.write(data)
            if era == self._era:
                sink.close()

        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))


@pytest.fixture(params=[("ResourceQuota",), ()], ids=["through kopf", "directly"])
async def watched(request, cluster, tmp_path, monkeypatch):
    """A cache of quotas, fed by the real watches through a wire."""
    wire = Wire(cluster.forward("127.0.0.1", API_PORT))
    server = await asyncio.start_server(wire.connect, "127.0.0.1", 0)
    config = json.loads(Folder(cluster.directory).on_host(PKI / "admin.conf").read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setattr(watches, "SELECTORS", {"Node": {}, "ResourceQuota": {}})
    for name, seconds in {"WATCH_SECONDS": 2, "SILENCE_SECONDS": 3, "RETRY_SECONDS": 0.1}.items():
        monkeypatch.setattr(kopf_watch, name, seconds)
    monkeypatch.setattr(watches, "KOPF_KINDS", request.param)
    monkeypatch.setattr("llm_operator.kube.client.WATCH_SECONDS", 2)
    monkeypatch.setattr("llm_operator.kube.client.TIMEOUT_SECONDS", 3)
    configuration, cache = load_configuration(), Cache(lambda item: None)
    client = Client(configuration, on_write=lambda method: None)
    task = asyncio.create_task(watches.Watches(client, cache).follow(configuration))
    yield wire, cache
    task.cancel()
    await asyncio.wait([task])
    await client.close()
    server.close()
    wire.cut()


async def change_quotas(tenant, cache, *command):
    """Waits until the cache agrees with the API server."""
    await asyncio.to_thread(tenant.kubectl, *command)
    names = {each["metadata"]["name"] for each in tenant.list("ResourceQuota")}

    def agrees():
        return set(cache.namespace(tenant.namespace).get("ResourceQuota", {})) == names

    await asyncio.to_thread(tenant.wait_until, agrees, f"the cache to hold {names}", 45)


@pytest.mark.parametrize("fault", [Wire.fall_silent, Wire.cut])
async def test_p15_a_change_arrives_though_the_watch_broke(tenant, watched, fault):
    wire, cache = watched
    for name in ("listed", "watched"):
        await change_quotas(tenant, cache, "create", "quota", name)
    fault(wire)
    await change_quotas(tenant, cache, "delete", "quota", "watched")


async def test_a_deletion_between_two_watches_is_noticed(tenant, watched, monkeypatch):
    wire, cache = watched
    await change_quotas(tenant, cache, "create", "quota", "only")
    wire.is_down = True
    wire.cut()
    with monkeypatch.context() as patch:
        patch.setattr(kopf_watch, "UNWATCHED_SECONDS", 0)
        await asyncio.sleep(1)
    asyncio.get_running_loop().call_later(3, setattr, wire, "is_down", False)
    await change_quotas(tenant, cache, "delete", "quota", "only")
