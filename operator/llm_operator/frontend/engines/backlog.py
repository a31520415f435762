"""Counts the tokens that an engine wrote while a slow client kept the frontend from reading them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import grpc

from llm_operator.frontend.engines.continuation import Decode

# A backlog comes faster than any engine writes. Once responses fall this far behind that pace, it is read.
PACE_SECONDS, SLACK_SECONDS = 0.002, 0.05
# The engine works on meanwhile, and the gateway waits for the count.
MAX_SECONDS = 2.0


async def count_backlog(responses: AsyncIterator[Any], decode: Decode) -> int:
    now, tokens = asyncio.get_running_loop().time, 0
    end, deadline = now() + MAX_SECONDS, now() + SLACK_SECONDS
    # gRPC reports a call that was cancelled as a cancellation. The request is ending anyway.
    with contextlib.suppress(TimeoutError, grpc.RpcError, asyncio.CancelledError):
        async with asyncio.timeout_at(deadline) as timeout:
            async for result, error in responses:
                if error or timeout.expired():
                    break
                delta = decode(result)
                tokens += len(delta.token_ids) or delta.text_tokens
                deadline = min(deadline + PACE_SECONDS, now() + SLACK_SECONDS, end)
                timeout.reschedule(deadline)
    return tokens
