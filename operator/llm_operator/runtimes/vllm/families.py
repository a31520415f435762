"""The plain transformers in vLLM 0.13's model registry that need no code from their repository."""

from llm_operator.api.facts import NO_MODELOPT_FILE, ModelFacts

WITH_ADAPTERS = frozenset(
    {
        "ApertusForCausalLM",
        "ArceeForCausalLM",
        "CohereForCausalLM",
        "Cohere2ForCausalLM",
        "DeepseekV2ForCausalLM",
        "DeepseekV3ForCausalLM",
        "Exaone4ForCausalLM",
        "GemmaForCausalLM",
        "Gemma2ForCausalLM",
        "Gemma3ForCausalLM",
        "GlmForCausalLM",
        "Glm4ForCausalLM",
        "Glm4MoeForCausalLM",
        "GPTBigCodeForCausalLM",
        "GptOssForCausalLM",
        "GraniteForCausalLM",
        "GraniteMoeForCausalLM",
        "LlamaForCausalLM",
        "Llama4ForCausalLM",
        "MistralForCausalLM",
        "MixtralForCausalLM",
        "NemotronForCausalLM",
        "OlmoForCausalLM",
        "Olmo2ForCausalLM",
        "Olmo3ForCausalLM",
        "OlmoeForCausalLM",
        "OPTForCausalLM",
        "PhiForCausalLM",
        "Phi3ForCausalLM",
        "PhiMoEForCausalLM",
        "Qwen2ForCausalLM",
        "Qwen2MoeForCausalLM",
        "Qwen3ForCausalLM",
        "Qwen3MoeForCausalLM",
        "SeedOssForCausalLM",
        "Gemma3ForConditionalGeneration",
        "Idefics3ForConditionalGeneration",
        "Llama4ForConditionalGeneration",
        "Mistral3ForConditionalGeneration",
        "Qwen2VLForConditionalGeneration",
        "Qwen2_5_VLForConditionalGeneration",
        "Qwen3VLForConditionalGeneration",
        "Qwen3VLMoeForConditionalGeneration",
        "SmolVLMForConditionalGeneration",
    }
)
ARCHITECTURES = WITH_ADAPTERS | {
    "BloomForCausalLM",
    "GPTJForCausalLM",
    "GPTNeoXForCausalLM",
    "StableLmForCausalLM",
    "Starcoder2ForCausalLM",
    "GPT2LMHeadModel",
    "AyaVisionForConditionalGeneration",
    "LlavaNextForConditionalGeneration",
    "LlavaOnevisionForConditionalGeneration",
}
WITHOUT_PIPELINES = frozenset(
    {
        "Idefics3ForConditionalGeneration",
        "SmolVLMForConditionalGeneration",
    }
)
# vLLM refuses float16 for these, whose activations overflow it.
WITHOUT_FLOAT16 = frozenset(
    {
        "Gemma2ForCausalLM",
        "Gemma3ForCausalLM",
        "Glm4ForCausalLM",
        "Gemma3ForConditionalGeneration",
    }
)

# The least compute capability, by ModelFacts.published_as.
PUBLISHED = {
    "awq": 75,
    "gptq": 75,
    "fp8": 80,
    "fbgemm_fp8": 80,
    "mxfp4": 80,
    "compressed-tensors": 75,
    "compressed-tensors INT4": 75,
    "compressed-tensors INT8": 75,
    "compressed-tensors FP8": 80,
    "compressed-tensors NVFP4": 80,
    "compressed-tensors MIXED": 80,
    "ModelOpt FP8": 89,
    # It declares 8.0, but picks FlashInfer's Blackwell kernel wherever that library is installed.
    "ModelOpt NVFP4": 100,
}
BITS = {"awq": (4,), "gptq": (2, 3, 4, 8)}
# The departures from a method's plain layout that it reads.
LAYOUTS = (
    "desc_act=true",
    "sym=false",
    "lm_head=true",
    "dynamic=true",
    "checkpoint_format=gptq_v2",
    NO_MODELOPT_FILE,
)
ROPE_SCALINGS = (None, "linear", "dynamic", "ntk", "longrope", "su", "llama3", "yarn", "mrope")


def default_dtype(facts: ModelFacts) -> str:
    if facts.architecture in WITHOUT_FLOAT16 or facts.published_quantization == "mxfp4":
        return "bfloat16"
    return "float16" if facts.compute_dtype == "float32" else facts.compute_dtype
