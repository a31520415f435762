"""LLMBatchJob: a file of requests, answered by one deployment."""

import re
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field

from llm_operator.api.adapters import MAX_ADAPTERS
from llm_operator.api.pods import Placement, Resources, SecretReference
from llm_operator.api.schema import Count, ObjectName, Rule, Schema, Timestamp, Word
from llm_operator.api.sources import Files
from llm_operator.api.status import JobProgress, LogLines, Metadata, Status

_NAME = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"
# Where a worker serves its Share.
PROGRESS_PATH = "/progress"
RESULTS_FILE = "results.jsonl"
# A Progress must fit in a termination message.
MOST_REVISIONS = 32
OnModelChange = Literal["Wait", "Continue"]


def _fixed(field: str) -> Rule:
    """Only the API server sees an edit."""
    message = f"{field} cannot be changed; make a new LLMBatchJob"
    return Rule(message, f"self.{field} == oldSelf.{field}", lambda _: True)


class WorkerSettings(Placement):
    """Settings of the workers' pods, which take no GPU."""

    resources: Resources = Field(Resources.model_construct(), description="Of one worker.")


class BatchSpec(Schema):
    deployment: str = Field(
        max_length=63, pattern=_NAME, description="The LLMDeployment in this namespace that answers."
    )
    input: Files = Field(description="A JSON Lines file in OpenAI's batch format.")
    output: Files = Field(description=f"A folder for this batch alone, which gets {RESULTS_FILE}.")
    workers: int = Field(1, ge=1, le=64, description="Pods that share the lines.")
    concurrency: int = Field(16, ge=1, le=256, description="Requests that each worker has open at once.")
    on_model_change: OnModelChange = Field(
        "Wait",
        description="For when the deployment comes to serve other weights, another quantization or a changed"
        " adapter. Wait stops the batch. Continue mixes both models' answers.",
    )
    service_account_name: ObjectName | None = Field(None, description="Default: the chart's.")
    image_pull_secrets: list[SecretReference] | None = Field(
        None, max_length=16, description="Default: the chart's."
    )
    pod: WorkerSettings = WorkerSettings.model_construct()

    rules = tuple(map(_fixed, ("deployment", "input.uri", "output.uri")))


class Progress(Schema):
    """Counts only lines whose results are stored. Exact once the batch is Ready."""

    total: Count = Field(description="Lines of the input that are not blank.")
    done: Count = Field(description="Lines with a result, the failed ones included.")
    failed: Count = Field(description="Lines whose result is an error.")
    prompt_tokens: Count = Field(description="Of the lines that were answered.")
    completion_tokens: Count = Field(description="Of their answers.")
    revisions: list[ObjectName] = Field(
        [], max_length=MOST_REVISIONS, description=f"Those that answered, up to {MOST_REVISIONS}."
    )

    @classmethod
    def none_of(cls, total: int) -> Self:
        return cls(total=total, done=0, failed=0, prompt_tokens=0, completion_tokens=0)

    def plus(self, other: "Progress") -> Self:
        counts = ("done", "failed", "prompt_tokens", "completion_tokens")
        sums = {name: min(getattr(self, name) + getattr(other, name), 2**53) for name in counts}
        return self.replace(**sums).answered_by(other.revisions)

    def answered_by(self, revisions: Iterable[str]) -> Self:
        names = sorted({*self.revisions, *revisions})[:MOST_REVISIONS]
        return self.replace(revisions=names) if names else self


class TargetAdapter(Schema):
    name: Word = Field(description="As in the deployment's spec.adapters.")
    content: Word = Field(description="Digest of its files.")


class Target(Schema):
    """The revision that the workers send to."""

    revision: ObjectName = Field(description="The one in service. A canary gets no lines.")
    model_names: list[Word] = Field(max_length=64, description="What a line may give as `model`.")
    model: Word = Field(description="Digest of the weights and their quantization.")
    adapters: list[TargetAdapter] = Field([], max_length=MAX_ADAPTERS)

    def model_behind(self, name: str) -> str | None:
        """A digest of what answers to that name, if anything does."""
        base, colon, adapter = name.partition(":")
        contents = {each.name: each.content for each in self.adapters}
        if base not in self.model_names or (colon and adapter not in contents):
            return None
        return self.model + contents.get(adapter, "")


class BatchStatus(Status):
    progress: Progress | None = None
    progress_at: Timestamp | None = Field(None, description="When `progress` last changed.")
    finished_at: Timestamp | None = Field(None, description="Set once all results are in the output.")
    target: Target | None = None
    job: JobProgress | None = None
    log: LogLines = Field([], description="The last lines from the worker that failed.")


class LLMBatchJob(Schema):
    """Sends each line of a file to an LLMDeployment, once, and stores the answers."""

    api_version: Literal["llmoperator.dev/v1alpha1"]
    kind: Literal["LLMBatchJob"]
    metadata: Metadata
    spec: BatchSpec
    status: BatchStatus = BatchStatus.model_construct()

    rules = (
        Rule(
            "metadata.name also names pods: use at most 63 lower-case letters, digits and hyphens",
            f"self.metadata.name.matches('{_NAME}')",
            lambda resource: re.fullmatch(_NAME, resource.metadata.name),
        ),
    )


class Place(Schema):
    uri: str
    # The path at which it is mounted, or else the uri.
    opened: str
    secret: str | None = None


class BatchTask(Schema):
    """What a worker is told, besides its index."""

    # NAMESPACE/NAME, which a restored resource keeps.
    batch: str
    deployment: str
    # Of the target's own Service, without the /v1.
    # With none, the worker only looks whether the batch has finished before.
    url: str | None = None
    target: Target | None = None
    on_model_change: OnModelChange = "Wait"
    input: Place
    output: Place
    workers: int
    concurrency: int
    scratch: str
    address: str = "0.0.0.0"
    port: int


class Share(Schema):
    """What a worker says of its own lines, while it runs and in its report."""

    index: Count
    progress: Progress
    # The results are complete, and `progress` is of the whole batch.
    finished: bool = False
    # No request of its own has got through for a while.
    cut_off: bool = False
