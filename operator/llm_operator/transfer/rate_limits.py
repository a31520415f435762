"""Backs off when Hugging Face answers 429, once for all threads.

huggingface_hub's own backoff sleeps in the one thread that was refused, while the others keep sending requests.
"""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import TypeVar

from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import parse_ratelimit_headers

from llm_operator.portable.reasons import Reason
from llm_operator.portable.report import Failure

T = TypeVar("T")
RATE_LIMITED: Reason = "HubRateLimited"
# More than Hugging Face's window of 5 minutes, and less than the inspect Job may run.
MAX_WAIT_SECONDS = 540
DEFAULT_WAIT_SECONDS = 30
# The headers count in whole seconds.
MARGIN_SECONDS = 1.0


def retry_after_seconds(headers: Mapping[str, str], now: float) -> float:
    """Hugging Face sends RateLimit. Proxies and mirrors send Retry-After, in seconds or as a date."""
    limit = parse_ratelimit_headers(headers)
    if limit and limit.remaining == 0:
        return limit.reset_in_seconds
    after = headers.get("retry-after", "").strip()
    if after.isdecimal():
        return int(after)
    with contextlib.suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(after).timestamp() - now, 0)
    return DEFAULT_WAIT_SECONDS


class RateLimit:
    """The backoff that all requests to one server share."""

    def __init__(self, subject: str, advice: str) -> None:
        self._subject, self._advice = subject, advice
        self._lock = threading.Lock()
        self._retry_at = 0.0
        # Since the last request that got through.
        self._waited = 0.0

    def call(self, request: Callable[[], T]) -> T:
        while True:
            while (remaining := self._retry_at - time.monotonic()) > 0:
                time.sleep(remaining)
            sent_at = time.monotonic()
            try:
                answer = request()
            except HfHubHTTPError as error:
                if error.response.status_code != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
                self._back_off(retry_after_seconds(error.response.headers, time.time()), sent_at)
            else:
                self._waited = 0.0
                return answer

    def _back_off(self, seconds: float, sent_at: float) -> None:
        cause = f"Hugging Face's rate limit was reached (429) for {self._subject}"
        with self._lock:
            if sent_at < self._retry_at:  # another thread got the 429 first
                return
            if self._waited + seconds + MARGIN_SECONDS > MAX_WAIT_SECONDS:
                waits = f"After {self._waited:.0f} s of waiting, it asks for {seconds:.0f} s more"
                raise Failure(RATE_LIMITED, f"{cause}. {waits}. {self._advice}", retry=True)
            self._waited += seconds + MARGIN_SECONDS
            self._retry_at = time.monotonic() + seconds + MARGIN_SECONDS
        print(f"{cause}: waiting {seconds:.0f} s. {self._advice}", file=sys.stderr, flush=True)
