"""The dialect of /v1/completions."""

from typing import Any, ClassVar

from llm_operator.gateway.dialects.generation import Generation


class Completions(Generation):
    path = "/v1/completions"
    empty_choice: ClassVar[dict[str, Any]] = {"text": ""}
    empty_delta = empty_choice
