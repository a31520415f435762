"""What a deployment asks of the gateway, and what the controller tells the gateway about it."""

from typing import Annotated

from pydantic import Field

from llm_operator.api.patterns import is_valid
from llm_operator.api.schema import Count, Rule, Schema, Text


class ResponseCache(Schema):
    """Answers a deterministic request from Redis when it comes again."""

    ttl_seconds: int = Field(300, ge=1, le=30 * 86400, description="How long an answer is kept.")


class FilterSettings(Schema):
    """A content filter. Reading one compiles nothing."""

    deny_patterns: list[Annotated[str, Field(min_length=1, max_length=512)]] = Field(
        [], max_length=64, description="RE2 expressions. Begin one with (?i) to ignore case."
    )
    moderation: bool = Field(False, description="Also ask the platform's moderation endpoint.")
    hold_characters: int = Field(
        128,
        ge=1,
        le=4096,
        description="A stream is held back by this much, so that no part of a match this long is sent.",
    )


class ContentFilter(FilterSettings):
    """Refuses prompts and cuts off answers."""

    rules = (
        Rule(
            "each of denyPatterns must be valid RE2, which has no lookaround or backreference,"
            " and must not match an empty text",
            "!has(self.denyPatterns) || self.denyPatterns.all(pattern, !''.matches(pattern))",
            lambda wanted: all(map(is_valid, wanted.deny_patterns)),
        ),
    )


class GatewayOptions(Schema):
    """For requests through the gateway. A change starts no pod, and status.gateway shows when it is in effect."""

    cache: ResponseCache | None = None
    filter: ContentFilter | None = None


class GatewayStatus(Schema):
    """What the gateway applies: spec.gateway, or the last good settings while that cannot be used."""

    cache: ResponseCache | None = None
    filter: FilterSettings | None = None
    blocked: bool = Field(False, description="No settings were accepted yet, so requests are refused.")


class Offer(Schema):
    """What the revision in service takes, which an edit under way does not change."""

    models: list[Text] = Field(max_length=2048, description="The names that requests may give.")
    concurrency: Count = Field(description="Requests that one replica runs at once.")
    max_queue: Count
    max_seq_len: Count
    max_tokens: Count | None = Field(None, description="For a request that sets none.")
    greedy: bool = Field(False, description="A request that sets no temperature gets 0.")
