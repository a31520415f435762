"""How long the engine has been idle, from which the controller scales a deployment to zero."""

import math

from llm_operator.frontend.engines.protocol import EngineStats

# For this long after its end, a probe may still show in the engine's metrics.
PROBE_TRACE_SECONDS = 2.0


class IdleTracker:
    """Native clients bypass the frontend, so their work shows only as what its probes do not explain."""

    def __init__(self, now: float) -> None:
        self._worked_at = now
        self._last: EngineStats | None = None
        self._probe_shows_until = -math.inf
        self._probe_is_uncounted = False

    def idle_seconds(self, now: float) -> float:
        return now - self._worked_at

    def probe_began(self) -> None:
        self._probe_shows_until, self._probe_is_uncounted = math.inf, True

    def probe_ended(self, now: float) -> None:
        self._probe_shows_until = now + PROBE_TRACE_SECONDS

    def observe(self, stats: EngineStats, asked_at: float, now: float) -> None:
        if stats.state == "unresponsive":
            self._worked_at = now  # it may be too busy to answer
            return
        last, self._last = self._last, stats if stats.state == "up" else None
        if last is None or stats.state == "down":
            return
        probing, counted = asked_at < self._probe_shows_until, stats.requests - last.requests
        if probing and self._probe_is_uncounted and counted > 0:
            self._probe_is_uncounted, counted = False, counted - 1
        # A backend may count a request only when it ends.
        running = stats.active > 1 if probing else stats.active or stats.iterations != last.iterations
        if counted > 0 or running:
            self._worked_at = now
