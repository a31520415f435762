"""The error for a request that the inference server failed: the server's fault, or the request's."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from llm_operator.frontend.shared_counters import SharedCounters
from llm_operator.openai_api.errors import ApiError

# For how long a failed request waits to learn whether the engine works, and how often it polls.
HEALTH_WAIT_SECONDS, HEALTH_POLL_SECONDS = 10, 0.05


class Failures:
    def __init__(self, counters: SharedCounters, readiness: Callable[[], Awaitable[bool | None]]) -> None:
        self._counters, self._state, self._readiness = counters.own, counters.state, readiness

    async def error(self, cause: str, refusal: ApiError | None = None) -> ApiError:
        """`refusal` blames the request. It is given only if the engine is seen to work afterwards."""
        failed_at = time.monotonic()
        self._counters.failures += 1
        if not await self._readiness():
            return ApiError(503, "The model is not ready. Try again shortly.", code="model_not_ready")
        if refusal and await self._has_worked_since(failed_at):
            return refusal
        if self._state.failing:
            return ApiError(503, f"The engine has failed. Try again shortly: {cause}", code="engine_failed")
        return ApiError(500, f"The model failed to answer: {cause}")

    async def _has_worked_since(self, moment: float) -> bool:
        """The primary worker probes the engine after every failure."""
        while not self._state.failing and time.monotonic() - moment < HEALTH_WAIT_SECONDS:
            if self._state.worked_at > moment:
                return True
            await asyncio.sleep(HEALTH_POLL_SECONDS)
        return False


def stall_error() -> ApiError:
    return ApiError(503, "The model has stopped answering. Try again shortly.", code="engine_stalled")
