"""What the statuses of all kinds share."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import ConfigDict, Field

from llm_operator.api.schema import Count, Namespace, Object, Schema, ShortText, Text, Timestamp
from llm_operator.portable.reasons import Reason

LogLines = Annotated[list[Annotated[str, Field(max_length=512)]], Field(max_length=40)]

# Our code may set only a Reason. A later release, or a tenant's container, may have given any other word.
if TYPE_CHECKING:
    StoredReason = Reason
else:
    StoredReason = ShortText


class Condition(Schema):
    type: ShortText = Field(description="What the condition is about, such as Ready.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether it holds.")
    reason: StoredReason = Field(description="The cause, as one CamelCase word for programs.")
    message: Text = Field(description="The cause and any fix, for people.")
    last_transition_time: Timestamp = Field(description="When `status` last changed.")
    observed_generation: Count = Field(description="The metadata.generation that it describes.")


class JobFailure(Schema):
    reason: StoredReason = Field(description="The cause, as one CamelCase word.")
    message: Text = Field(description="The cause and any fix, for people.")
    retry: bool = Field(description="Whether a retry might succeed with nothing changed.")
    log: LogLines = Field([], description="The last log lines.")


class JobProgress(Schema):
    """The retry state of one Job."""

    attempt: Count = Field(description="Number of the current attempt, which is part of the Job's name.")
    settings: ShortText = Field(description="Digest of the settings with which the attempt started.")
    failures: Count = Field(0, description="Failures that count towards the retry limit.")
    setbacks: Count = Field(0, description="Failures plus interruptions. Each doubles the backoff.")
    failure: JobFailure | None = Field(None, description="The latest failure.")
    retry_at: Timestamp | None = Field(None, description="When the next attempt is due.")
    waiting: bool = Field(False, description="Whether the attempt has ended and the next has not begun.")
    room_from: ShortText | None = Field(
        None, description="What is being deleted from the full store before the next attempt."
    )


class Status(Schema):
    # A status written by a later release must still be readable.
    model_config = ConfigDict(extra="ignore")

    observed_generation: int = Field(-1, description="The metadata.generation that the conditions describe.")
    phase: ShortText | None = Field(
        None, description="A one-word summary for people. Programs should read the conditions."
    )
    conditions: list[Condition] = Field(
        [],
        max_length=32,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
        description="Standard Kubernetes conditions. Ready, Reconciling and Stalled follow kstatus: exactly one"
        " of them is true.",
    )

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)

    def is_true(self, kind: str) -> bool:
        condition = self.condition(kind)
        return condition is not None and condition.status == "True"


class Metadata(Schema):
    model_config = ConfigDict(extra="allow")

    name: str
    namespace: Namespace | None = None
    uid: str | None = None
    generation: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Object] = []
