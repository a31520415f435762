"""Sends a closed-loop load: each of a fixed number of clients sends its next request when the last ends."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llm_operator.bench import prompts
from llm_operator.bench.latency_stats import Sample, level_of
from llm_operator.bench.results import Level, Load
from llm_operator.openai_api.client import CHAT, COMPLETIONS, Client, RequestFailed

# Bypasses the gateway's response cache.
HEADERS = {"Cache-Control": "no-cache"}
REQUESTS_PER_CLIENT = 8
MIN_REQUESTS = 16
PROBE_WORDS = 4
MAX_CORRECTIONS = 8
WARM_UP_TOKENS = 8
_NOT_UNDERSTOOD = (400, 404, 422)


@dataclass(frozen=True)
class Dialect:
    """Servers differ in the fields that they accept, and a base model has no chat."""

    route: str = CHAT
    limit_field: str = "max_tokens"
    ignore_eos: bool = False

    def body(self, model: str, prompt: str, tokens: int) -> dict[str, Any]:
        text = (
            {"messages": [{"role": "user", "content": prompt}]} if self.route == CHAT else {"prompt": prompt}
        )
        options = {self.limit_field: tokens, "stream_options": {"include_usage": True}}
        return {"model": model, **text, **options, **({"ignore_eos": True} if self.ignore_eos else {})}


_PLAIN = Dialect()
_DIALECTS = (
    Dialect(ignore_eos=True),
    _PLAIN,
    Dialect(limit_field="max_completion_tokens"),
    Dialect(COMPLETIONS, ignore_eos=True),
    Dialect(COMPLETIONS),
)


def default_levels(highest: int) -> list[int]:
    return [*itertools.takewhile(lambda level: level < highest, (2**n for n in itertools.count())), highest]


def default_requests(concurrency: int) -> int:
    return max(MIN_REQUESTS, REQUESTS_PER_CLIENT * concurrency)


@dataclass
class Sweep:
    client: Client
    model: str
    load: Load
    seed: int
    clock: Callable[[], float] = time.perf_counter
    dialect: Dialect = _PLAIN
    words: int = 0

    async def prepare(self) -> None:
        """Finds the fields that the server accepts, and how many words make a prompt of the wanted length."""
        short = await self._find_dialect()
        self.words = self.load.input_tokens
        if short.usage:
            # Half the length, which fits the context even if a word is two tokens.
            words = PROBE_WORDS + max(1, (self.load.input_tokens - short.usage.prompt_tokens) // 2)
            long = await self._request("probe", words, 1)
            if long.usage and not long.failure:
                self.words = prompts.words_for(
                    self.load.input_tokens,
                    (PROBE_WORDS, short.usage.prompt_tokens),
                    (words, long.usage.prompt_tokens),
                )
                await self._shorten()
        if failure := (await self._request("warm-up", self.words, self.load.output_tokens)).failure:
            raise failure

    async def measure(self, concurrency: int, requests: int) -> Level:
        # Opens the connections, and lets the engine see a batch of this size.
        await self._send("warm-up", concurrency, concurrency, min(WARM_UP_TOKENS, self.load.output_tokens))
        return level_of(
            concurrency, await self._send("measured", concurrency, requests, self.load.output_tokens)
        )

    async def _shorten(self) -> None:
        """Words differ in token count, so the estimate can be too high and overflow the context length."""
        for _ in range(MAX_CORRECTIONS):
            usage = (await self._request("length", self.words, 1)).usage
            if not usage or self.words == 1 or (excess := usage.prompt_tokens - self.load.input_tokens) <= 0:
                return
            self.words = max(1, self.words - math.ceil(excess * self.words / usage.prompt_tokens))

    async def _find_dialect(self) -> Sample:
        refusals = {}
        for dialect in _DIALECTS:
            self.dialect = dialect
            sample = await self._request("probe", PROBE_WORDS, 1)
            if not sample.failure:
                return sample
            if sample.failure.status not in _NOT_UNDERSTOOD:
                raise sample.failure
            refusals[dialect] = sample.failure
        raise refusals[_PLAIN]

    async def _send(self, purpose: str, concurrency: int, requests: int, tokens: int) -> list[Sample]:
        numbers, samples = iter(range(requests)), []

        async def run_client() -> None:
            for number in numbers:
                samples.append(await self._request(f"{purpose}/{concurrency}/{number}", self.words, tokens))

        async with asyncio.TaskGroup() as clients:
            for _ in range(concurrency):
                clients.create_task(run_client())
        return samples

    async def _request(self, label: str, words: int, tokens: int) -> Sample:
        body = self.dialect.body(self.model, prompts.prompt(self.seed, label, words), tokens)
        sample = Sample(self.clock())
        try:
            async for chunk in self.client.stream(self.dialect.route, body):
                sample.add(chunk, self.clock())
        except RequestFailed as failure:
            sample.failure = failure
        sample.ended = self.clock()
        return sample
