"""Simulates multi-turn chats on replicas with finite KV caches, under the gateway's routing and a peer's."""

import heapq
import random
from collections import OrderedDict
from typing import NamedTuple

import msgspec

from llm_operator.gateway.balancing.prefix_affinity import PrefixAffinity, prefix_of
from llm_operator.gateway.dialects.chat import Chat
from llm_operator.gateway.discovery.deployments import Pod

REPLICAS, USERS, APPLICATIONS, REQUESTS = 8, 128, 8, 4000
# A token is 4 characters, a block 32 tokens, and a replica holds 64,000 tokens.
BLOCK, BLOCKS = 128, 2000
PREFILL_PER_SECOND, DECODE_PER_SECOND = 40_000, 200  # characters


class Result(NamedTuple):
    hit_rate: float
    # Of the replica with the highest mean number of requests under way, over the mean of all.
    busiest: float


def by_prefix(gateways):
    affinities = [PrefixAffinity() for _ in range(gateways)]

    def choose(pods, messages, rng):
        request = Chat().parse(msgspec.json.encode({"model": "chat", "messages": messages}))
        return rng.choice(affinities).choose(
            pods, prefix_of("team/chat", *request.dialect.routing_prefix(request))
        )

    return choose


def least_loaded(pods, messages, rng):
    least = min(pod.load for pod in pods)
    return rng.choice([pod for pod in pods if pod.load == least])


def read_into(cache, messages):
    """How many characters the cache held. As in a paged KV cache, a block counts only after all before it."""
    text, blocks, block = "".join(message["content"] for message in messages), [], 0
    for start in range(0, len(text) - BLOCK + 1, BLOCK):
        blocks.append(block := hash((block, text[start : start + BLOCK])))
    hits = next((number for number, block in enumerate(blocks) if block not in cache), len(blocks))
    for block in reversed(blocks):
        cache[block] = None
        cache.move_to_end(block)
    while len(cache) > BLOCKS:
        cache.popitem(last=False)
    return hits * BLOCK, len(text)


def simulate(choose, seed):
    """Each user has chats of 4 to 12 turns with one of a few applications, the first of which is the favourite."""
    rng, dice = random.Random(seed), random.Random(seed)

    def says(role, shortest, longest):
        return {"role": role, "content": rng.randbytes(rng.randint(shortest, longest) // 2).hex()}

    systems = [says("system", 500, 1500) for _ in range(APPLICATIONS)]
    popularity = [1 / rank for rank in range(1, APPLICATIONS + 1)]
    pods = [Pod(f"uid-{number}", "", "", "") for number in range(REPLICAS)]
    caches, busy = {pod: OrderedDict() for pod in pods}, dict.fromkeys(pods, 0.0)
    # When, whose, the pod that is answering, the chat so far, and the turns left.
    events = [(rng.uniform(0, 10), user, None, [], 0) for user in range(USERS)]
    heapq.heapify(events)
    hit = read = sent = 0
    while sent < REQUESTS:
        now, user, pod, chat, turns = heapq.heappop(events)
        if pod:
            pod.load -= 1
            heapq.heappush(events, (now + rng.expovariate(1 / 4), user, None, chat, turns))
            continue
        if not turns:
            chat, turns = rng.choices(systems, popularity), rng.randint(4, 12)
        chat, answer = [*chat, says("user", 100, 800)], says("assistant", 300, 1200)
        pod = choose(pods, chat, dice)
        known, length = read_into(caches[pod], chat)
        read_into(caches[pod], [*chat, answer])
        seconds = (length - known) / PREFILL_PER_SECOND + len(answer["content"]) / DECODE_PER_SECOND
        hit, read, sent = hit + known, read + length, sent + 1
        pod.load += 1
        busy[pod] += seconds
        heapq.heappush(events, (now + seconds, user, pod, [*chat, answer], turns - 1))
    return Result(hit / read, max(busy.values()) * REPLICAS / sum(busy.values()))


if __name__ == "__main__":
    for name, make in (
        ("least loaded", lambda: least_loaded),
        ("prefix, 1 gateway", lambda: by_prefix(1)),
        ("prefix, 2 gateways", lambda: by_prefix(2)),
    ):
        for seed in (1, 2, 3):
            result = simulate(make(), seed)
            print(
                f"{name}, seed {seed}: {result.hit_rate:.1%} hit, busiest at {result.busiest:.2f} of the mean"
            )
