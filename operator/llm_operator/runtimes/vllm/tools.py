"""The parser with which vLLM finds tool calls in an answer."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.serving import Serving
from llm_operator.models import tool_formats
from llm_operator.runtimes import extra_args
from llm_operator.runtimes.vllm import extra_flags

# vLLM writes these models' prompts itself, whatever their template.
_BUILT_IN = {
    "DeepseekV32ForCausalLM": "deepseek_v32",
    "DeepseekV4ForCausalLM": "deepseek_v4",
    "DeepseekV4ForConditionalGeneration": "deepseek_v4",
    "DeepseekV41ForCausalLM": "deepseek_v41",
    "GptOssForCausalLM": "openai",
}


def parser(facts: ModelFacts, serving: Serving) -> str | None:
    if facts.encoder:
        return None
    return _given(serving) or _BUILT_IN.get(facts.architecture) or tool_formats.of_model(facts)


def flags(facts: ModelFacts, serving: Serving) -> list[str]:
    if not (name := parser(facts, serving)):
        return []
    return ["--enable-auto-tool-choice", *([] if _given(serving) else [f"--tool-call-parser={name}"])]


def _given(serving: Serving) -> str | None:
    return extra_args.given(serving.extra_args, extra_flags.ALLOWED, "--tool-call-parser")
