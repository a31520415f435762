"""The schema of a run, for `-o json` and `--save`."""

from typing import Annotated, Final, Literal

from pydantic import Field

from llm_operator.api.schema import Count, Schema

FORMAT_VERSION: Final = 1
Figure = Annotated[float, Field(ge=0, le=1e15)]
Positive = Annotated[int, Field(ge=1, le=2**31)]


class Spread(Schema):
    """Over the requests that succeeded."""

    mean: Figure
    p50: Figure
    p95: Figure
    p99: Figure


class Failures(Schema):
    kind: str
    count: Count
    example: str


class Level(Schema):
    concurrency: Positive
    requests: Count
    errors: Count
    failures: list[Failures]
    seconds: Figure
    tokens_per_second: Figure
    # Means, by the server's count.
    input_tokens: Figure | None = None
    output_tokens: Figure | None = None
    ttft_ms: Spread | None = None
    tpot_ms: Spread | None = None


class Load(Schema):
    """The requested prompt and output lengths."""

    input_tokens: Positive
    output_tokens: Positive


class Estimate(Load):
    """A plan's estimate, with the load for which it holds."""

    concurrency: Positive
    ttft_ms: Figure
    loaded_ttft_ms: Figure | None = None
    tpot_ms: Figure
    tokens_per_second: Figure


class Subject(Schema):
    model: str
    url: str | None = None
    deployment: str | None = None
    backend: str | None = None
    plan: str | None = None
    replicas: Count | None = Field(None, description="The ready pods that the requests could reach.")
    estimate: Estimate | None = None


class Run(Schema):
    format_version: Literal[1]
    started_at: str
    subject: Subject
    load: Load
    seed: int
    route: str
    ignore_eos: bool
    levels: list[Level] = Field(min_length=1, max_length=1024)

    def at(self, concurrency: int) -> Level | None:
        return next((level for level in self.levels if level.concurrency == concurrency), None)

    @property
    def estimate(self) -> Estimate | None:
        """The plan's, if the run asked for the lengths that it assumes."""
        estimate, load = self.subject.estimate, self.load
        lengths = estimate and (estimate.input_tokens, estimate.output_tokens)
        return estimate if lengths == (load.input_tokens, load.output_tokens) else None
