"""What the statuses of all kinds share."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from llm_operator.api.schema import Count, Namespace, Object, Schema, Text, Timestamp, Word

LogLines = Annotated[list[Annotated[str, Field(max_length=512)]], Field(max_length=40)]


class Condition(Schema):
    type: Word
    status: Literal["True", "False", "Unknown"]
    reason: Word
    message: Text
    last_transition_time: Timestamp
    observed_generation: Count


class JobFailure(Schema):
    reason: Word
    message: Text
    retry: bool = Field(description="Whether the same Job might succeed with nothing changed.")
    log: LogLines = []


class JobProgress(Schema):
    """The attempts at one Job."""

    attempt: Count = Field(description="Part of the Job's name.")
    settings: Word = Field(description="Digest of what the attempt was started with.")
    failures: Count = Field(0, description="Those that count towards the limit.")
    setbacks: Count = Field(0, description="Failures and interruptions. Each doubles the wait.")
    failure: JobFailure | None = Field(None, description="The latest one.")
    retry_at: Timestamp | None = None
    waiting: bool = Field(False, description="The attempt has ended, and the next has not begun.")
    room_from: Word | None = Field(
        None, description="What is removed from the full store before the next attempt."
    )


class Status(Schema):
    # A later release's status must not stop this one.
    model_config = ConfigDict(extra="ignore")

    observed_generation: int = Field(-1, description="The generation that the conditions describe.")
    phase: Word | None = Field(None, description="A word for people; programs read the conditions.")
    conditions: list[Condition] = Field(
        [],
        max_length=32,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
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
