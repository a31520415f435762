"""Whether the serving pods that hold GPUs had work, and how many tokens, by their own metrics."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from llm_operator.api import labels
from llm_operator.api.frontend import IDLE_METRIC
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.metrics.gpu_usage import TICK_SECONDS, held
from llm_operator.controller.scraping import parsing
from llm_operator.controller.scraping.scraper import Poller
from llm_operator.controller.scraping.targets import Target, is_reachable
from llm_operator.manifests.serving.revisions import COMPONENT

# One piece of work makes no more than this busy, however long the pod could not be read.
LONGEST_GAP_SECONDS = 3 * TICK_SECONDS


class Work(NamedTuple):
    busy_seconds: float = 0
    prompt_tokens: int = 0
    output_tokens: int = 0


@dataclass(slots=True)
class _Pod:
    read_at: float
    counters: tuple[int, int]
    untaken: Work = Work()  # noqa: RUF009


class Activity(Poller):
    def __init__(
        self, cache: Cache, port: int, interval: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        super().__init__(port, interval)
        self._cache, self._clock = cache, clock
        self._pods: dict[str, _Pod] = {}
        self._older_pods = {pod["metadata"]["uid"] for pod in cache.all("Pod")}

    def choose(self) -> dict[str, Target]:
        chosen = {}
        for pod, *_ in held(self._cache.all("Pod"), self._cache.allocated_to, datetime.now(UTC)):
            metadata = pod["metadata"]
            uid, marks = metadata["uid"], metadata["labels"]
            if marks.get(labels.COMPONENT) == COMPONENT and is_reachable(pod):
                revision = marks.get(labels.REVISION, "")
                chosen[uid] = Target(uid, metadata["namespace"], revision, pod["status"]["podIP"])
        present = {pod["metadata"]["uid"] for pod in self._cache.all("Pod")}
        self._pods = {uid: pod for uid, pod in self._pods.items() if uid in present}
        self._older_pods &= present
        return chosen

    def record(self, target: Target, page: bytes) -> None:
        values, now = {name: value for name, _, value in parsing.samples(page)}, self._clock()
        if IDLE_METRIC not in values:
            return
        counters = int(values.get(parsing.INPUT_TOKENS, 0)), int(values.get(parsing.OUTPUT_TOKENS, 0))
        # An earlier leader has counted an older pod's tokens so far.
        baseline = counters if target.uid in self._older_pods else (0, 0)
        pod = self._pods.setdefault(target.uid, _Pod(now, baseline))
        has_restarted = any(new < old for new, old in zip(counters, pod.counters, strict=True))
        prompt, output = (0, 0) if has_restarted else pod.counters
        gap = now - pod.read_at
        busy = min(gap, LONGEST_GAP_SECONDS) if values[IDLE_METRIC] < gap else 0
        pod.untaken = Work(
            pod.untaken.busy_seconds + busy,
            pod.untaken.prompt_tokens + counters[0] - prompt,
            pod.untaken.output_tokens + counters[1] - output,
        )
        pod.read_at, pod.counters = now, counters

    def take(self, uid: str, seconds: float) -> Work:
        """Busy time beyond `seconds` is left for the next call, as readings are not in step with calls."""
        if not (pod := self._pods.get(uid)):
            return Work()
        taken = pod.untaken._replace(busy_seconds=min(pod.untaken.busy_seconds, seconds))
        pod.untaken = Work(pod.untaken.busy_seconds - taken.busy_seconds)
        return taken
