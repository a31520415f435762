"""Bodies that stall or wait, and who is still let in."""

import asyncio
import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llm_operator.gateway.memory_budget import Allocation, MemoryBudget
from llm_operator.openai_api.errors import ApiError
from tests.gateway.test_bounds import connection, head

EXPECT = "Expect: 100-continue\r\n"


async def upload(stack, gateway, token, sent=0, length=1 << 20):
    """The first status that it gets, and the reader of the next."""
    reader, writer = await stack.enter_async_context(connection(gateway, head(token, length, EXPECT)))
    status = int((await reader.readuntil(b"\r\n\r\n")).split()[1])
    if status == 100:
        writer.write(b" " * sent)
    return status, reader


@pytest.mark.parametrize("length", [9, 1 << 20])
async def test_an_upload_counts_towards_max_concurrent(scene, length):
    gateway, _, _ = await scene.serving()
    token = scene.key(maxConcurrent=2)
    async with contextlib.AsyncExitStack() as stack:
        assert [(await upload(stack, gateway, token, 0, length))[0] for _ in range(3)] == [100, 100, 429]
    await scene.until(lambda: len(gateway.audit) == 3)
    assert (await gateway.ask(token)).status == 200


@pytest.mark.parametrize("limit", ["requestsPerMinute", "tokensPerMinute"])
async def test_a_key_at_its_limit_is_refused_before_its_body_is_read(scene, valkey, limit):
    gateway, _, _ = await scene.serving(redis_url=valkey.url)
    token = scene.key(**{limit: 1})
    assert (await gateway.ask(token, "x" * 100_000)).status == 200
    async with connection(gateway, head(token, 1 << 20, EXPECT)) as (reader, _):
        refusal = await reader.readuntil(b"\r\n\r\n")
    assert (refusal.split()[1], b"x-ratelimit-remaining" in refusal) == (b"429", True)


@pytest.mark.parametrize("namespaces", [["team"], [f"rival-{number}" for number in range(40)]], ids=len)
async def test_stalled_uploads_give_way_to_a_key_or_namespace_that_holds_less(scene, namespaces):
    gateway, token, _ = await scene.serving(buffer_mib=16)
    async with contextlib.AsyncExitStack() as stack:
        for namespace in namespaces:
            hog = scene.key(namespace)
            for _ in range(max(4, 80 // len(namespaces))):
                await upload(stack, gateway, hog)
        refused_before = len(gateway.audit)
        assert refused_before
        assert (await gateway.ask(token, "x" * 20_000)).status == 200
        assert (await gateway.ask(token, "x" * 50_000)).status == 200
        assert {line["status"] for line in gateway.audit[refused_before:]} == {200, 429}


async def test_one_key_s_waiting_requests_leave_room_for_another_key(scene):
    gateway, token, pod = await scene.serving(buffer_mib=16)
    pod.going.clear()
    held = [asyncio.create_task(gateway.ask(token)) for _ in range(70)]
    await scene.until(lambda: len(gateway.audit) >= 6)
    other = asyncio.create_task(gateway.ask(scene.key(name="other")))
    turns = gateway.directory.models("team")["chat"].queue
    await scene.until(lambda: pod.running + turns.waiting + len(gateway.audit) == 71)
    pod.going.set()
    assert (await other).status == 200
    assert {each.status for each in await asyncio.gather(*held)} == {200, 429}


def test_namespaces_whose_requests_fill_their_shares_leave_a_reserve():
    budget = MemoryBudget(384 << 20)
    for number in range(30):
        with contextlib.suppress(ApiError):
            for _ in range(3072):
                Allocation(budget, f"rival-{number}", "app").take(128 << 10)
        if number == 0:
            assert budget.free == 192 << 20
    Allocation(budget, "team", "app").take(256 << 10)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xy"), st.integers(1, 400), st.booleans())))
def test_the_budget_is_never_overdrawn_and_gets_everything_back(requests):
    budget, stopped = MemoryBudget(1000), []
    with contextlib.ExitStack() as stack:
        for namespace, key, size, stalls in requests:
            share = stack.enter_context(Allocation(budget, namespace, key))
            if stalls:
                budget.begin_upload(share, lambda share=share: stopped.append(share))
            with contextlib.suppress(ApiError):
                share.take(size)
            assert budget.free >= 0
        assert all(share.closed for share in stopped)
    assert budget.free == 1000
