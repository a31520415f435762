"""The parser with which vLLM finds tool calls in an answer."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.serving import Serving
from llm_operator.models import tool_formats
from llm_operator.runtimes.vllm import extra_flags

# vLLM writes these models' prompts itself, whatever their template.
_BUILT_IN = {
    "DeepseekV32ForCausalLM": "deepseek_v32",
    "DeepseekV4ForCausalLM": "deepseek_v4",
    "DeepseekV4ForConditionalGeneration": "deepseek_v4",
    "DeepseekV41ForCausalLM": "deepseek_v41",
    "GptOssForCausalLM": "openai",
    "KimiK3ForConditionalGeneration": "kimi_k3",
}
# The parser of each family's latest chat models, by the start of the architecture. The first match counts.
_USUAL = {
    "Qwen3_5": "qwen3_coder",
    "Qwen3": "hermes",
    "Qwen2ForCausalLM": "hermes",
    "Glm4Moe": "glm47",
    "GlmMoeDsa": "glm47",
    "KimiK25": "kimi_k2",
    "Gemma4": "gemma4",
    "NemotronH": "qwen3_coder",
    "MiniMaxM2": "minimax_m2",
    "MiniMaxM3": "minimax_m3",
    "Mistral3": "mistral",
    "Llama4": "llama4_pythonic",
    "SeedOss": "seed_oss",
    "Step3p5": "step3p5",
    "Step3p7": "step3p5",
}
# These architectures have older models without the tokens that the parser needs. The vocabulary's size tells.
_BY_VOCABULARY = {
    ("LlamaForCausalLM", 128256): "llama3_json",
    ("MistralForCausalLM", 32768): "mistral",
    ("MistralForCausalLM", 131072): "mistral",
    ("MixtralForCausalLM", 32768): "mistral",
}


def parser(facts: ModelFacts, serving: Serving) -> str | None:
    if facts.encoder:
        return None
    if chosen := extra_flags.given(serving, "--tool-call-parser") or _BUILT_IN.get(facts.architecture):
        return chosen
    if facts.tool_call_format is None:
        return _usual(facts)
    return None if facts.tool_call_format == tool_formats.NONE else facts.tool_call_format


def _usual(facts: ModelFacts) -> str | None:
    """For a plan that is made from config.json alone."""
    if facts.model_type == "kimi_k2":
        return "kimi_k2"
    by_family = (name for start, name in _USUAL.items() if facts.architecture.startswith(start))
    return _BY_VOCABULARY.get((facts.architecture, facts.vocab_size)) or next(by_family, None)


def flags(facts: ModelFacts, serving: Serving) -> list[str]:
    if not (name := parser(facts, serving)):
        return []
    is_given = extra_flags.given(serving, "--tool-call-parser")
    return ["--enable-auto-tool-choice", *([] if is_given else [f"--tool-call-parser={name}"])]
