"""The parser with which trtllm-serve finds tool calls in an answer."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.serving import Serving
from llm_operator.models import tool_formats
from llm_operator.runtimes import extra_args
from llm_operator.runtimes.pytorch import extra_flags

_FLAG = "--tool_parser"
# By the name of a format, where the server's name for it differs.
_PARSERS = {"hermes": "qwen3"}


def parser(facts: ModelFacts, serving: Serving) -> str | None:
    """It has none for Llama or Mistral."""
    name = _given(serving) or tool_formats.of_model(facts) or ""
    name = _PARSERS.get(name, name)
    return name if name in extra_flags.TOOL_PARSERS else None


def flags(facts: ModelFacts, serving: Serving) -> list[str]:
    name = parser(facts, serving)
    return [f"{_FLAG}={name}"] if name and not _given(serving) else []


def _given(serving: Serving) -> str | None:
    return extra_args.given(serving.extra_args, extra_flags.ALLOWED, _FLAG)
