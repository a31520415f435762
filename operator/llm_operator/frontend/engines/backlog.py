"""Counts the tokens that an engine wrote while a slow client kept the frontend from reading them."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

# A backlog comes faster than any engine writes. Once responses fall this far behind that pace, it is read.
PACE_SECONDS, SLACK_SECONDS = 0.002, 0.05
# The engine works on meanwhile, and the gateway waits for the count.
MAX_SECONDS = 2.0


async def count_backlog(counts: AsyncGenerator[int]) -> int:
    """`counts` yields the tokens in each response."""
    now, tokens = asyncio.get_running_loop().time, 0
    end, deadline = now() + MAX_SECONDS, now() + SLACK_SECONDS
    # gRPC reports a call that was cancelled as a cancellation. The request is ending anyway.
    with contextlib.suppress(TimeoutError, asyncio.CancelledError):
        async with contextlib.aclosing(counts), asyncio.timeout_at(deadline) as timeout:
            async for count in counts:
                if timeout.expired():
                    break
                tokens += count
                deadline = min(deadline + PACE_SECONDS, now() + SLACK_SECONDS, end)
                timeout.reschedule(deadline)
    return tokens
