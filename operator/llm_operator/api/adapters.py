"""LoRA adapters."""

from typing import Annotated

from pydantic import Field

from llm_operator.api.facts import Size
from llm_operator.api.plan import LoraModule
from llm_operator.api.schema import INTERNAL, Schema, ShortText, Timestamp
from llm_operator.api.sources import Source
from llm_operator.api.status import JobProgress

MAX_ADAPTERS = 32
AdapterName = Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z0-9][-A-Za-z0-9_.]*$")]


class Adapter(Source):
    """A LoRA adapter in PEFT's format."""

    name: AdapterName = Field(
        description="Name of the adapter. Requests select it with the model name DEPLOYMENT:NAME."
    )

    @property
    def source(self) -> Source:
        return Source(uri=self.uri, revision=self.revision, secret_name=self.secret_name)


class StoredAdapter(Schema):
    """The adapter as stored, once its Job has validated it against the base model."""

    key: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$", max_length=64)] = Field(
        description="Digest that names its entry in the store."
    )
    rank: Size = Field(description="Its LoRA rank.")
    modules: list[LoraModule] = Field(max_length=7, description="The modules that it adapts.")

    @property
    def entry(self) -> str:
        return f"adapters/{self.key}"


class AdapterStatus(Schema):
    name: AdapterName = Field(description="The adapter's name in spec.adapters.")
    source: ShortText = Field(
        description="Digest of the inputs. When it changes, the adapter is fetched and validated again.",
        json_schema_extra=INTERNAL,
    )
    progress: JobProgress | None = Field(
        None, description="Retry state of the Job that fetches the adapter.", json_schema_extra=INTERNAL
    )
    stored: StoredAdapter | None = None
    stored_at: Timestamp | None = Field(None, description="When the adapter was written to the store.")
