import asyncio
import random

import pytest

from llm_operator.gateway.redis.client import RedisClient
from tests.gateway.pods import chunk

CACHED = {"gateway": {"cache": {"ttlSeconds": 77}}}


async def result(gateway, token, *arguments, **fields):
    return (await gateway.ask(token, *arguments, **fields)).headers.get("X-LLM-Cache")


@pytest.mark.parametrize("stream", [True, False])
async def test_a_hit_is_the_same_answer_under_a_new_id_and_costs_no_token(scene, valkey, stream):
    gateway, _, pod = await scene.serving(spec=CACHED, redis_url=valkey.url)
    token, options = (
        scene.key(tokensPerMinute=15),
        {"stream_options": {"include_usage": True}} if stream else {},
    )
    answers = [await gateway.ask(token, temperature=0, stream=stream, **options) for _ in range(3)]
    first, _, last = (answer.data if stream else [answer.data] for answer in answers)
    assert [each | {"id": ""} for each in first] == [each | {"id": ""} for each in last]
    assert len({each["id"] for each in first + last}) == 2
    assert (len(pod.requests), await gateway.metric("llm_gateway_tokens_total")) == (1, 14)
    assert await gateway.metric("llm_gateway_cache_lookups_total", result="hit") == 2
    (name,) = valkey.client.keys("llm:cache:team:chat-1:*")
    assert 0 < valkey.client.ttl(name) <= 77


@pytest.mark.parametrize(
    ("spec", "fields", "cached"),
    [
        ({}, {"temperature": 0}, False),
        (CACHED, {}, False),
        (CACHED, {"temperature": 0.1, "seed": 1}, False),
        (CACHED, {"temperature": 0, "headers": {"Cache-Control": "no-cache"}}, False),
        (CACHED | {"offer": {"greedy": True}}, {}, True),
        (CACHED | {"offer": {"greedy": True}}, {"top_p": 0.5}, False),
        (CACHED | {"offer": {"greedy": True}}, {"temperature": 1}, False),
    ],
)
async def test_only_deterministic_requests_to_a_deployment_that_asks_are_cached(
    scene, valkey, spec, fields, cached
):
    gateway, token, _ = await scene.serving(spec=spec, redis_url=valkey.url)
    results = [await result(gateway, token, **fields) for _ in range(2)]
    assert results == (["miss", "hit"] if cached else [None, None])


async def test_every_parameter_and_the_revision_are_in_the_key(scene, valkey):
    spec = CACHED | {"offer": {"models": ["chat", "chat:sql"]}}
    gateway, token, _ = await scene.serving(spec=spec, redis_url=valkey.url)
    schemas = ({"response_format": order} for order in ({"a": 1, "b": 2}, {"b": 2, "a": 1}))
    changes = [{}, {"content": "other"}, {"max_tokens": 2}, {"stream": True}, {"model": "chat:sql"}, {"x": 1}]
    assert {await result(gateway, token, temperature=0, **change) for change in (*changes, *schemas)} == {
        "miss"
    }
    assert await result(gateway, token, max_tokens=2, stop=None, temperature=0) == "hit"

    await scene.pod(revision=2)
    scene.chat["status"]["rollout"] = {"revision": "chat-2", "canary": {"weight": 50}}
    scene.put(scene.chat)
    assert await result(gateway, token, temperature=0) is None
    scene.chat["status"] |= {"revision": "chat-2", "rollout": {}}
    scene.put(scene.chat)
    assert await result(gateway, token, temperature=0) == "miss"


async def test_a_failure_is_not_cached_and_a_hit_wakes_nothing(scene, valkey):
    spec = CACHED | {"autoscaling": {"minReplicas": 0}}
    gateway, token, pod = await scene.serving(spec=spec, redis_url=valkey.url)
    for status in (500, 200):
        pod.fail(status, b'data: {"error":{"message":"it broke"}}\n\n')
        await gateway.ask(token, temperature=0, stream=True)
    pod.handler = pod.echo
    assert await result(gateway, token, temperature=0, stream=True) == "miss"
    scene.remove(pod.item)
    assert (await result(gateway, token, temperature=0, stream=True), gateway.woken) == ("hit", [])


async def test_a_full_redis_costs_no_answer(scene, valkey):
    gateway, _, _ = await scene.serving(spec=CACHED, redis_url=valkey.url)
    token = scene.key(requestsPerMinute=2)
    valkey.client.config_set("maxmemory", 1)
    try:
        assert [(await gateway.ask(token, temperature=0)).status for _ in range(3)] == [200, 200, 429]
    finally:
        valkey.client.config_set("maxmemory", 0)


async def test_a_repeating_workload_gets_98_percent_of_the_possible_hits(scene, valkey):
    """1,000 requests from 16 clients through two gateways, for 100 prompts of Zipf popularity, half streamed."""
    first, token, _ = await scene.serving(spec=CACHED, redis_url=valkey.url)
    second = await scene.gateway(redis_url=valkey.url)
    prompts = random.Random(1).choices(range(100), [1 / rank for rank in range(1, 101)], k=1000)
    possible, queue = len(prompts) - len(set(prompts)), iter(prompts)

    async def client(gateway):
        return [await result(gateway, token, f"prompt {n}", temperature=0, stream=n % 2 == 0) for n in queue]

    hits = sum(results.count("hit") for results in await asyncio.gather(*map(client, [first, second] * 8)))
    print(f"{hits} of {possible} possible hits")
    assert hits >= 0.98 * possible


async def test_equal_requests_under_way_on_two_gateways_are_answered_once(scene, valkey):
    first, token, pod = await scene.serving(spec=CACHED, redis_url=valkey.url)
    second = await scene.gateway(redis_url=valkey.url)
    results = await asyncio.gather(*(result(each, token, temperature=0) for each in [first, second] * 4))
    assert (results.count("hit"), len(pod.requests)) == (7, 1)


async def test_a_hit_s_tool_calls_have_new_ids(scene, valkey):
    gateway, token, pod = await scene.serving(spec=CACHED, redis_url=valkey.url)
    function = {"name": "pay", "arguments": '{"id":"call_ab12"}'}
    pod.stream([chunk({"tool_calls": [{"index": 0, "id": "call_ab12", "function": function}]})])
    answers = [await gateway.ask(token, temperature=0, stream=True) for _ in range(3)]
    calls = [answer.data[0]["choices"][0]["delta"]["tool_calls"][0] for answer in answers]
    assert (len(pod.requests), len({call["id"] for call in calls})) == (1, 3)
    assert [call["function"] for call in calls] == [function] * 3


async def test_a_request_that_fails_leaves_an_equal_one_s_answer_alone(scene, valkey):
    gateway, token, pod = await scene.serving(spec=CACHED, redis_url=valkey.url)
    pod.handler = lambda request, body: asyncio.Future()
    slow = asyncio.create_task(gateway.ask(token, temperature=0))
    await scene.until(lambda: pod.running)
    valkey.client.flushall()  # as when its lock expires
    pod.handler = pod.echo
    assert await result(gateway, token, temperature=0) == "miss"
    slow.cancel()
    await scene.until(lambda: len(gateway.audit) == 2)
    assert await result(gateway, token, temperature=0) == "hit"


async def test_a_client_that_leaves_during_the_lookup_leaves_no_lock(scene, valkey, monkeypatch):
    gateway, token, _ = await scene.serving(spec=CACHED, redis_url=valkey.url)
    call = RedisClient.call

    async def never_answered(shared, *command):
        answer = await call(shared, *command)
        return await asyncio.Future() if "NX" in command else answer

    monkeypatch.setattr(RedisClient, "call", never_answered)
    asking = asyncio.create_task(gateway.ask(token, temperature=0))
    await scene.until(lambda: valkey.client.keys("llm:cache:*"))
    asking.cancel()
    await scene.until(lambda: gateway.audit)
    assert not any(map(valkey.client.get, valkey.client.keys("llm:cache:*")))


async def test_a_stream_goes_on_when_there_is_no_memory_for_its_copy(scene, valkey):
    gateway, token, pod = await scene.serving(spec=CACHED, redis_url=valkey.url, buffer_mib=1)
    pod.stream([chunk({"content": "word "}) * 100] * 55)
    assert len((await gateway.ask(token, temperature=0, stream=True)).said) == 27_500
