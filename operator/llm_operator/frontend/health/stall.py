"""Decides whether the engine has stalled or failed, and when to probe it."""

MAX_PROBE_INTERVAL_SECONDS = 10.0


class StallDetector:
    """For one run of the server. Idleness is no stall: a probe must have gone unanswered."""

    def __init__(self, stall_seconds: float, now: float, warm_up_seconds: float = 0) -> None:
        self._stall_seconds, self._warm_up_seconds = stall_seconds, max(stall_seconds, warm_up_seconds)
        self._probe_interval = min(MAX_PROBE_INTERVAL_SECONDS, stall_seconds / 5)
        self._progressed_at = now
        self._probed_at: float | None = None
        self._suspected = False
        self._failing_since: float | None = None
        self._failed_at = now
        self.has_succeeded = False

    @property
    def failing(self) -> bool:
        """Only a probe ends this: a broken engine may still step, or send a token before its error."""
        return self._failing_since is not None

    def request_failed(self) -> None:
        """The fault may be the request's own, so this only asks for a probe."""
        self._suspected = True

    def progress(self, now: float) -> None:
        self._progressed_at, self._probed_at = now, None

    def wants_probe(self, now: float) -> bool:
        in_doubt = not self.has_succeeded or self.failing or self._suspected
        return in_doubt or now - self._progressed_at >= self._probe_interval

    def probing(self, now: float) -> None:
        self._suspected = False
        if self._probed_at is None:
            self._probed_at = now

    def answered(self, now: float) -> None:
        self.has_succeeded, self._failing_since = True, None
        self.progress(now)

    def failed(self, now: float) -> None:
        self._failed_at = now
        if self._failing_since is None:
            self._failing_since = now

    def is_stalled(self, now: float) -> bool:
        if self._failing_since is not None and self._failed_at - self._failing_since >= self._stall_seconds:
            return True
        limit = self._stall_seconds if self.has_succeeded else self._warm_up_seconds
        return self._probed_at is not None and now - self._probed_at >= limit
