"""Clients that disconnect at seeded random moments."""

import asyncio
import contextlib
import random

import aiohttp

REQUESTS = 200


async def disconnect_at_random(url, key, *, clients, longest_seconds, seed=1):
    """Half of the requests are streams, and some have several choices. `url` ends with /v1."""
    rng, places = random.Random(seed), asyncio.Semaphore(clients)

    async def ask(http, body, seconds):
        async with places:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds), http.post(f"{url}/completions", json=body) as response:
                    assert response.status == 200, await response.text()
                    await response.read()

    def draw(number):
        # Digits take a token each, so the body's size says little about the prompt's.
        prompt = "slow " + "".join(rng.choices("0123456789", k=rng.randint(5, 90)))
        options = {"stream": bool(number % 2), "n": rng.choice([1, 1, 1, 2]), "temperature": 0}
        return {"model": "chat", "prompt": prompt, "max_tokens": 200} | options

    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {key}"}) as http:
        await asyncio.gather(
            *[ask(http, draw(number), rng.uniform(0, longest_seconds)) for number in range(REQUESTS)]
        )
