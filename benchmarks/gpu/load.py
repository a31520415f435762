"""A closed loop of clients that stream chats."""

import asyncio
import random
import statistics
import time
from typing import NamedTuple

import aiohttp
from msgspec.json import decode, encode

from benchmarks.gpu.random_model import TEMPLATE_TOKENS, WORDS, word

PROMPT_TOKENS = 512
MODEL = "chat"


class Load(NamedTuple):
    concurrency: int
    rounds: int
    answer_tokens: int = 256


class Means(NamedTuple):
    ttft_ms: float
    tpot_ms: float
    tokens_per_second: float


class _Answer(NamedTuple):
    ttft: float
    tpot: float
    tokens: int


def _body(words, answer_tokens):
    text = " ".join(map(word, words.choices(range(WORDS), k=PROMPT_TOKENS - TEMPLATE_TOKENS)))
    body = {"model": MODEL, "messages": [{"role": "user", "content": text}], "max_tokens": answer_tokens}
    return encode(body | {"temperature": 1, "stream": True, "stream_options": {"include_usage": True}})


async def _ask(session, body):
    started, first, chunk = time.perf_counter(), None, None
    async with session.post("/v1/chat/completions", data=body) as response:
        assert response.status == 200, await response.text()
        async for line in response.content:
            if not line.startswith(b"data: {"):
                continue
            chunk = line.removeprefix(b"data: ")
            # The role may come before any token.
            if not first and any(each["delta"].get("content") for each in decode(chunk)["choices"]):
                first = time.perf_counter()
    ended, usage = time.perf_counter(), decode(chunk)["usage"]
    assert usage["prompt_tokens"] == PROMPT_TOKENS, usage
    # A random model may end its turn at any token.
    first, tokens = first or ended, usage["completion_tokens"]
    return _Answer(first - started, (ended - first) / max(tokens - 1, 1), tokens)


async def measure(port, token, load):
    """Every server gets the same prompts, and none of them twice."""
    words = random.Random(repr(load))
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    connector = aiohttp.TCPConnector(limit=0)

    async def run(session, rounds, answer_tokens):
        async def client(bodies):
            return [await _ask(session, body) for body in bodies]

        work = [[_body(words, answer_tokens) for _ in range(rounds)] for _ in range(load.concurrency)]
        started, clients = time.perf_counter(), await asyncio.gather(*map(client, work))
        return [answer for answers in clients for answer in answers], time.perf_counter() - started

    async with aiohttp.ClientSession(
        f"http://127.0.0.1:{port}", headers=headers, connector=connector
    ) as session:
        await run(session, rounds=1, answer_tokens=8)
        answers, seconds = await run(session, load.rounds, load.answer_tokens)
    ttft, tpot, tokens = zip(*answers, strict=True)
    return Means(1000 * statistics.mean(ttft), 1000 * statistics.mean(tpot), sum(tokens) / seconds)
