"""Decides, from what was seen and when, whether the engine works and when to test it."""

LONGEST_QUIET_SECONDS = 10.0


class Pulse:
    """Of one run of Triton. Silence alone is no stall: the engine must have been given a probe."""

    def __init__(self, stall_seconds: float, now: float) -> None:
        self._stall_seconds = stall_seconds
        self._quiet_seconds = min(LONGEST_QUIET_SECONDS, stall_seconds / 5)
        self._progressed_at = now
        self._asked_at: float | None = None
        self._suspected = False
        self._failing_since: float | None = None
        self._failed_at = now
        self.proven = False

    @property
    def failing(self) -> bool:
        """Only a probe ends this: a broken engine may still step, or send a token before its error."""
        return self._failing_since is not None

    def request_failed(self) -> None:
        """The fault may be the request's own, so this only asks for a probe."""
        self._suspected = True

    def progress(self, now: float) -> None:
        self._progressed_at, self._asked_at = now, None

    def wants_probe(self, now: float) -> bool:
        in_doubt = not self.proven or self.failing or self._suspected
        return in_doubt or now - self._progressed_at >= self._quiet_seconds

    def probing(self, now: float) -> None:
        self._suspected = False
        if self._asked_at is None:
            self._asked_at = now

    def answered(self, now: float) -> None:
        self.proven, self._failing_since = True, None
        self.progress(now)

    def failed(self, now: float) -> None:
        self._failed_at = now
        if self._failing_since is None:
            self._failing_since = now

    def is_stalled(self, now: float) -> bool:
        if self._failing_since is not None and self._failed_at - self._failing_since >= self._stall_seconds:
            return True
        return self._asked_at is not None and now - self._asked_at >= self._stall_seconds
