"""The figures of servers whose pace is known. No real time passes."""

import asyncio
from collections import defaultdict

import numpy as np
import pytest

from llm_operator.bench import prompts
from llm_operator.bench.latency_stats import Sample, level_of
from llm_operator.bench.results import Load
from llm_operator.bench.sweep import Sweep, default_levels
from llm_operator.openai_api.client import Chunk, RequestFailed
from llm_operator.openai_api.responses import Usage

FIRST, EACH = 0.2, 0.01


class Paced:
    """Every client has a clock of its own, which moves only while it waits for a token."""

    def __init__(self, sizes, *, counts=True):
        self.sizes, self.counts, self.times = sizes, counts, defaultdict(float)
        self.running = self.most_running = 0

    def clock(self):
        return self.times[asyncio.current_task()]

    async def stream(self, route, body):
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        yield Chunk()  # the role, long before any token
        self.times[asyncio.current_task()] += FIRST - EACH
        for size in self.sizes:
            await asyncio.sleep(0)
            self.times[asyncio.current_task()] += size * EACH
            yield Chunk(" word" * size)
        yield Chunk(finish_reason="length", usage=Usage(64, sum(self.sizes)) if self.counts else None)
        self.running -= 1


async def measured(server, concurrency=4):
    sweep = Sweep(server, "tiny", Load(input_tokens=64, output_tokens=21), 1, server.clock)
    return await sweep.measure(concurrency, 3 * concurrency)


@pytest.mark.parametrize(
    "sizes",
    [[1] * 21, [1, *[4] * 5], [7] * 3, [1, 0, 0] * 21, [19, 1, 1]],
    ids=["one a chunk", "one, then four", "seven a chunk", "empty chunks", "most in the first"],
)
async def test_the_pace_is_found_however_tokens_are_chunked(sizes):
    server = Paced(sizes)
    level = await measured(server)
    assert (level.requests, level.errors, level.output_tokens, server.most_running) == (12, 0, 21, 4)
    assert level.ttft_ms.p50 == level.ttft_ms.p99 == 200 + 10 * (sizes[0] - 1)
    assert level.tpot_ms.p50 == level.tpot_ms.p99 == 10
    assert level.tokens_per_second == pytest.approx(4 * 21 / (FIRST + 20 * EACH))


async def test_without_usage_a_chunk_is_a_token():
    level = await measured(Paced([1, 0] * 21, counts=False))
    assert (level.input_tokens, level.output_tokens, level.tpot_ms.mean) == (None, 21, 10)


async def test_an_answer_in_one_piece_has_no_time_per_token():
    level = await measured(Paced([21]))
    assert (level.ttft_ms.mean, level.tpot_ms) == (400, None)


def sample(*texts, first=1.0, tokens=None, failure=None):
    made = Sample(0, ended=10, failure=failure)
    for place, text in enumerate(texts):
        made.add(Chunk(text, usage=Usage(1, tokens or len(texts))), first + place)
    return made


def test_a_long_first_token_is_still_one_token():
    assert sample("Internationalization", ",", "a").tpot == 1


def test_reasoning_is_output():
    thinking = Sample(0)
    thinking.add(Chunk(reasoning="Hm"), 2)
    assert thinking.ttft == 2


@pytest.mark.parametrize("count", [1, 2, 7, 300])
def test_percentiles_equal_numpys(count):
    times = np.random.default_rng(count).exponential(size=count)
    spread = level_of(1, [sample("a", first=float(each)) for each in times]).ttft_ms
    expected = [times.mean(), *np.percentile(times, [50, 95, 99])]
    assert [spread.mean, spread.p50, spread.p95, spread.p99] == pytest.approx(
        np.multiply(expected, 1000), abs=1e-3
    )


def test_failures_are_counted_and_give_no_tokens_or_times():
    busy, cut = RequestFailed("HTTP 429", "Busy."), RequestFailed("cut short", "Cut.")
    level = level_of(
        2, [sample("a", "b"), sample(failure=busy), sample(failure=busy), sample("a", first=9, failure=cut)]
    )
    assert [(each.kind, each.count) for each in level.failures] == [("HTTP 429", 2), ("cut short", 1)]
    assert (level.errors, level.tokens_per_second, level.ttft_ms.p99) == (3, 0.2, 1000)


def test_an_answer_with_no_text_has_tokens_but_no_times():
    level = level_of(1, [sample("", tokens=5)])
    assert (level.errors, level.tokens_per_second, level.ttft_ms) == (0, 0.5, None)


def test_prompts_repeat_with_their_seed_and_share_no_beginning():
    assert prompts.prompt(1, "a", 50) == prompts.prompt(1, "a", 50)
    made = [prompts.prompt(seed, f"{number}", 50) for seed in (1, 2) for number in range(1000)]
    assert len({tuple(each.split()[:7]) for each in made}) == 2000


def test_the_default_levels_hold_both_loads_of_an_estimate():
    assert [default_levels(highest) for highest in (1, 8, 12)] == [[1], [1, 2, 4, 8], [1, 2, 4, 8, 12]]
