import asyncio
import os
import signal

import pytest
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from llm_operator.gateway.redis.pipelining import Pipelining
from tests.support.valkey import Valkey


@pytest.fixture
def server():
    with Valkey() as valkey:
        yield valkey


@pytest.fixture
async def redis(server):
    async with Redis.from_url(server.url) as client:
        yield client


async def test_commands_share_a_round_trip_and_each_gets_its_own_answer(redis):
    pipelining, before = Pipelining(redis, 30), (await redis.info("stats"))["total_reads_processed"]
    commands = [("INCR", "count")] * 50 + [("LPOP", "count"), ("INCR", "count")]
    *counts, refusal, last = await asyncio.gather(
        *(pipelining.execute_command(*command) for command in commands), return_exceptions=True
    )
    assert [*counts, last] == list(range(1, 52))
    assert isinstance(refusal, ResponseError)
    assert (await redis.info("stats"))["total_reads_processed"] - before < 5


async def test_a_caller_that_leaves_spoils_no_other_s_answer(redis):
    pipelining = Pipelining(redis, 30)
    sent = asyncio.create_task(pipelining.execute_command("BLPOP", "nothing", "0.3"))
    await asyncio.sleep(0.1)
    unsent, staying = (asyncio.create_task(pipelining.execute_command("INCR", "count")) for _ in range(2))
    await asyncio.sleep(0)
    sent.cancel()
    unsent.cancel()
    assert await staying == 1


async def test_a_silent_server_times_out_and_later_commands_get_their_own_answers(server, redis):
    pipelining = Pipelining(redis, 1)
    await redis.ping()
    os.kill(server.process.pid, signal.SIGSTOP)
    with pytest.raises(TimeoutError):
        await pipelining.execute_command("ECHO", "early")
    os.kill(server.process.pid, signal.SIGCONT)
    assert await pipelining.execute_command("ECHO", "late") == b"late"
