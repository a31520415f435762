"""One prefix index for all gateway replicas."""

import asyncio

import pytest

from benchmarks import routing
from llm_operator.gateway.balancing import shared_index
from llm_operator.gateway.balancing.prefix_affinity import prefix_of, tag_of
from llm_operator.gateway.redis.pipelining import Pipelining
from tests.support.valkey import Valkey

DOCUMENT = "A long document. " * 20


@pytest.fixture
async def pods(scene):
    scene.deployment()
    return [await scene.pod() for _ in range(4)]


def script(valkey, *arguments):
    return valkey.client.eval(shared_index.SCRIPT.text, 0, *arguments)


async def pods_that_answer(gateway, token, questions):
    served = set()
    for question in questions:
        assert (await gateway.ask(token, question, max_tokens=1)).status == 200
        served.add(gateway.audit[-1]["pod"])
    return served


@pytest.mark.long
async def test_two_gateways_reach_95_percent_of_one_s_hits(valkey):
    one, two = await routing.by_prefix(1, seed=1), await routing.by_prefix(2, 1, valkey.url)
    assert two.hit_rate >= 0.95 * one.hit_rate
    assert two.busiest <= 1.25


async def test_a_prefix_that_one_replica_has_just_routed_finds_its_pod_through_another(scene, valkey, pods):
    (one, other), token = [await scene.gateway(redis_url=valkey.url) for _ in range(2)], scene.key()
    for number in range(12):
        first = await pods_that_answer(one, token, [f"{number} {DOCUMENT} Who?"])
        # A Valkey that lags reads two connections in any order. This blocks, so the gateway gains no time.
        valkey.client.ping()
        assert await pods_that_answer(other, token, [f"{number} {DOCUMENT} Why?"]) == first


async def test_a_replica_avoids_a_pod_that_another_keeps_busy(scene, valkey, pods, monkeypatch):
    monkeypatch.setattr(shared_index, "TRADE_SECONDS", 0)
    (one, other), token = [await scene.gateway(redis_url=valkey.url) for _ in range(2)], scene.key()
    await one.ask(token, DOCUMENT)
    (busy,) = (pod for pod in pods if pod.requests)
    busy.going.clear()
    held = asyncio.create_task(one.ask(token, DOCUMENT))
    await scene.until(lambda: busy.running)
    await one.ask(token, "Its lookup reports that request.")
    async with asyncio.timeout(10):
        assert await pods_that_answer(other, token, [DOCUMENT]) != {busy.name}
    busy.going.set()
    await held


async def test_the_index_holds_no_text_and_teams_share_no_entry(scene, valkey, pods):
    gateway, entries = await scene.gateway(redis_url=valkey.url), []
    for name in ("search", "ads"):
        scene.team(name, [name], sharedModels=[{"namespace": "team", "name": "chat"}])
        await pods_that_answer(gateway, scene.key(name), [DOCUMENT])
        await scene.until(lambda: valkey.client.keys("llm:prefix:*"))
        names = valkey.client.keys("llm:prefix:*")
        assert all(0 < valkey.client.ttl(each) <= 3600 for each in names)
        entries.append({valkey.client.getdel(each) for each in names})
    assert {len(entry) for entry in entries[0] | entries[1]} == {12}
    assert not {entry[:8] for entry in entries[0]} & {entry[:8] for entry in entries[1]}


async def test_one_pod_needs_no_index(scene, valkey):
    gateway, token, _ = await scene.serving(redis_url=valkey.url)
    valkey.client.config_resetstat()
    await pods_that_answer(gateway, token, [DOCUMENT])
    assert "cmdstat_evalsha" not in valkey.client.info("commandstats")


async def test_a_lookup_shares_the_rate_limit_s_round_trip_and_a_known_prefix_is_not_written_again(
    scene, valkey, pods, monkeypatch
):
    gateway, token = await scene.gateway(redis_url=valkey.url), scene.key(maxConcurrent=9)
    await pods_that_answer(gateway, token, [DOCUMENT])
    writes, flush = [], Pipelining._flush
    monkeypatch.setattr(Pipelining, "_flush", lambda self: (writes.append(len(self._unsent)), flush(self)))
    await pods_that_answer(gateway, token, [DOCUMENT])
    assert writes == [2, 1]


async def test_without_redis_a_replica_routes_by_what_it_has_seen(scene, pods):
    with Valkey() as valkey:
        gateway, token = await scene.gateway(redis_url=valkey.url), scene.key()
        before = await pods_that_answer(gateway, token, [DOCUMENT])
    assert await pods_that_answer(gateway, token, [DOCUMENT + str(number) for number in range(8)]) == before


def test_a_hash_replaces_the_one_in_its_slot_and_keeps_its_latest_16_pods(valkey):
    first, second = b"\x00\x00\x07first", b"\xfe\x00\x07other"
    tags = [tag_of(str(number)) for number in range(20)]
    for tag in (*tags, tags[-1]):
        script(valkey, "add", first, tag)
    assert script(valkey, "find", first + second)[0] == [b"".join(tags[:3:-1]), b""]
    script(valkey, "add", second, tags[0])
    assert script(valkey, "find", first + second)[0] == [b"", tags[0]]
    assert valkey.client.keys() == [b"llm:prefix:1:7"]


def test_the_loads_of_a_replica_that_has_fallen_silent_are_dropped(valkey):
    def trade(now, replica):
        text = shared_index.SCRIPT.text.replace("redis.call('TIME')[1]", str(now))
        return valkey.client.eval(text, 1, "loads", "find", "", replica, f"of {replica}")[1]

    assert [trade(100, "a"), trade(104, "b"), trade(105, "b")] == [[], [b"of a"], []]


def test_an_entry_of_version_1_opens_in_any_process(valkey):
    valkey.client.set("llm:prefix:1:117367", bytes.fromhex("ddca77db6d7c94258f141902"))
    (only,) = prefix_of("team team/chat", b"x" * 64, 64).hashes
    assert script(valkey, "find", only)[0] == [tag_of("uid-1")]
