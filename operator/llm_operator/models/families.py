"""The layer structure of each architecture that we know. Any other is sized from its safetensors headers."""

from dataclasses import dataclass, replace
from typing import Literal

# What a family's layers have before the feed-forward block. `attention` includes latent attention.
MixerKind = Literal[
    "attention",
    "block_sparse",
    "chunked",
    "compressed",
    "gated_delta",
    "gemma4",
    "kimi_delta",
    "mamba",
    "mimo",
    "sparse",
]


@dataclass(frozen=True)
class Decoder:
    """A decoder's layer, with the names that its linear modules have in the weights. The defaults are Llama's."""

    prefix: str = "model.layers"
    mixer: MixerKind = "attention"
    # Which layers slide (S) if config.json has a window and does not say.
    window_pattern: str = ""
    # The query's projection also computes a gate.
    output_gate: bool = False
    # Query, key and value, apart or as one, and then the output.
    attention: tuple[str, ...] = tuple(f"self_attn.{part}_proj" for part in "qkvo")
    # The last one is the down projection.
    feed_forward: tuple[str, ...] = ("gate_proj", "up_proj", "down_proj")
    gated: bool = True
    block: str = "mlp"
    # These two are set where the names differ in a layer with experts.
    expert_block: str | None = None
    expert: tuple[str, ...] = ()
    shared_experts: str = "shared_experts"
    # It has a shared expert of `intermediate_size` that config.json does not mention.
    always_shares: bool = False
    norms: int = 2
    head_norms: bool = False
    biases: Literal["none", "qkv", "all"] = "none"
    learned_positions: bool = False


_LLAMA = Decoder()
_QWEN2 = Decoder(biases="qkv", shared_experts="shared_expert")
_QWEN3 = Decoder(head_norms=True)
_UNGATED = Decoder(feed_forward=("up_proj", "down_proj"), gated=False)
_SLIDING = Decoder(window_pattern="S")
_MIXTRAL = replace(_SLIDING, block="block_sparse_moe", feed_forward=("w1", "w3", "w2"))
_MIXTRAL_EXPERTS = Decoder(expert_block=_MIXTRAL.block, expert=_MIXTRAL.feed_forward)
_QWEN3_5 = Decoder(mixer="gated_delta", output_gate=True, shared_experts="shared_expert")
_FUSED = ("gate_up_proj", "down_proj")
_QKV = _LLAMA.attention[:3]
_BIASED = Decoder(gated=False, biases="all", feed_forward=("fc1", "fc2"))
_GPT2 = replace(
    _BIASED,
    prefix="transformer.h",
    attention=("attn.c_attn", "attn.c_proj"),
    feed_forward=("c_fc", "c_proj"),
    learned_positions=True,
)
_NEOX = replace(
    _BIASED,
    prefix="gpt_neox.layers",
    attention=("attention.query_key_value", "attention.dense"),
    feed_forward=("dense_h_to_4h", "dense_4h_to_h"),
)

# By model type: the architecture that generates text with it, and its layer.
_DECODERS = {
    "apertus": ("ApertusForCausalLM", replace(_UNGATED, head_norms=True)),
    "arcee": ("ArceeForCausalLM", _UNGATED),
    "bloom": (
        "BloomForCausalLM",
        replace(
            _NEOX,
            prefix="transformer.h",
            attention=("self_attention.query_key_value", "self_attention.dense"),
        ),
    ),
    "cohere": ("CohereForCausalLM", Decoder(norms=1)),
    "cohere2": ("Cohere2ForCausalLM", Decoder(norms=1, window_pattern="SSSF")),
    "deepseek_v2": ("DeepseekV2ForCausalLM", _LLAMA),
    "deepseek_v3": ("DeepseekV3ForCausalLM", _LLAMA),
    "deepseek_v32": ("DeepseekV32ForCausalLM", Decoder(mixer="sparse")),
    "deepseek_v4": (
        "DeepseekV4ForCausalLM",
        Decoder(prefix="layers", mixer="compressed", block="ffn", feed_forward=_MIXTRAL.feed_forward),
    ),
    "exaone4": ("Exaone4ForCausalLM", _QWEN3),
    "gemma": ("GemmaForCausalLM", _LLAMA),
    "gemma2": ("Gemma2ForCausalLM", Decoder(norms=4, window_pattern="SF")),
    "gemma3_text": ("Gemma3ForCausalLM", Decoder(norms=4, head_norms=True, window_pattern="SSSSSF")),
    "gemma4_text": (
        "Gemma4ForCausalLM",
        Decoder(
            mixer="gemma4",
            window_pattern="SSSSSF",
            expert_block="",
            shared_experts="mlp",
            always_shares=True,
            norms=4,
            head_norms=True,
        ),
    ),
    "glm": ("GlmForCausalLM", Decoder(feed_forward=_FUSED, biases="qkv")),
    "glm4": ("Glm4ForCausalLM", Decoder(feed_forward=_FUSED, biases="qkv", norms=4)),
    "glm4_moe": ("Glm4MoeForCausalLM", _LLAMA),
    "glm4_moe_lite": ("Glm4MoeLiteForCausalLM", _LLAMA),
    "glm_moe_dsa": ("GlmMoeDsaForCausalLM", Decoder(mixer="sparse")),
    "gpt2": ("GPT2LMHeadModel", _GPT2),
    "gpt_bigcode": ("GPTBigCodeForCausalLM", _GPT2),
    "gpt_neox": ("GPTNeoXForCausalLM", _NEOX),
    "gpt_oss": ("GptOssForCausalLM", Decoder(feed_forward=_FUSED, biases="all", window_pattern="SF")),
    "gptj": (
        "GPTJForCausalLM",
        Decoder(
            prefix="transformer.h",
            attention=tuple(f"attn.{part}_proj" for part in ("q", "k", "v", "out")),
            feed_forward=("fc_in", "fc_out"),
            gated=False,
        ),
    ),
    "granite": ("GraniteForCausalLM", _LLAMA),
    "granitemoe": (
        "GraniteMoeForCausalLM",
        replace(_MIXTRAL, feed_forward=("input_linear", "output_linear")),
    ),
    "kimi_linear": ("KimiLinearForCausalLM", replace(_MIXTRAL_EXPERTS, mixer="kimi_delta")),
    "llama": ("LlamaForCausalLM", _LLAMA),
    "llama4_text": (
        "Llama4ForCausalLM",
        Decoder(mixer="chunked", block="feed_forward", shared_experts="shared_expert", always_shares=True),
    ),
    "mimo_v2_flash": ("MiMoV2FlashForCausalLM", Decoder(mixer="mimo")),
    "minimax_m2": ("MiniMaxM2ForCausalLM", _MIXTRAL_EXPERTS),
    "ministral3": ("Ministral3ForCausalLM", _LLAMA),
    "mistral": ("MistralForCausalLM", _SLIDING),
    "mixtral": ("MixtralForCausalLM", _MIXTRAL),
    "nemotron": ("NemotronForCausalLM", _UNGATED),
    "nemotron_h": (
        "NemotronHForCausalLM",
        replace(
            _UNGATED,
            prefix="backbone.layers",
            mixer="mamba",
            attention=tuple(f"mixer.{part}_proj" for part in "qkvo"),
            block="mixer",
            norms=1,
        ),
    ),
    "olmo": ("OlmoForCausalLM", Decoder(norms=0)),
    "olmo2": ("Olmo2ForCausalLM", _LLAMA),
    "olmo3": ("Olmo3ForCausalLM", Decoder(window_pattern="SSSF")),
    "olmoe": ("OlmoeForCausalLM", _LLAMA),
    "opt": (
        "OPTForCausalLM",
        replace(
            _BIASED,
            prefix="model.decoder.layers",
            attention=(*_QKV, "self_attn.out_proj"),
            block="",
            learned_positions=True,
        ),
    ),
    "phi": ("PhiForCausalLM", replace(_BIASED, attention=(*_QKV, "self_attn.dense"), norms=1)),
    "phi3": (
        "Phi3ForCausalLM",
        replace(_SLIDING, attention=("self_attn.qkv_proj", "self_attn.o_proj"), feed_forward=_FUSED),
    ),
    "phimoe": ("PhiMoEForCausalLM", _MIXTRAL),
    "qwen2": ("Qwen2ForCausalLM", _QWEN2),
    "qwen2_moe": ("Qwen2MoeForCausalLM", _QWEN2),
    "qwen3": ("Qwen3ForCausalLM", _QWEN3),
    "qwen3_5_text": ("Qwen3_5ForCausalLM", _QWEN3_5),
    "qwen3_5_moe_text": ("Qwen3_5MoeForCausalLM", _QWEN3_5),
    "qwen3_next": ("Qwen3NextForCausalLM", _QWEN3_5),
    "qwen3_moe": ("Qwen3MoeForCausalLM", _QWEN3),
    "seed_oss": ("SeedOssForCausalLM", Decoder(biases="qkv")),
    "stablelm": ("StableLmForCausalLM", _LLAMA),
    "starcoder2": (
        "Starcoder2ForCausalLM",
        replace(_BIASED, feed_forward=("c_fc", "c_proj"), window_pattern="S"),
    ),
}
DECODERS = {model_type: decoder for model_type, (_, decoder) in _DECODERS.items()} | {
    "minimax_m3_vl_text": replace(_MIXTRAL_EXPERTS, mixer="block_sparse"),
    "qwen2_vl_text": _QWEN2,
    "qwen2_5_vl_text": _QWEN2,
    "qwen3_vl_text": _QWEN3,
    "qwen3_vl_moe_text": _QWEN3,
}

ENCODER_DECODERS = {
    "T5ForConditionalGeneration": "t5",
    "MT5ForConditionalGeneration": "mt5",
    "BartForConditionalGeneration": "bart",
    "MBartForConditionalGeneration": "mbart",
}
# The model type of each architecture that reads only text.
TEXT_MODELS = {name: model_type for model_type, (name, _) in _DECODERS.items()} | ENCODER_DECODERS


@dataclass(frozen=True)
class ImageModel:
    """Its own model type, and those of its decoder and its vision tower."""

    model_type: str
    text: str
    tower: str
    # Whether its two sections may name other model types.
    composed: bool = True


IMAGE_MODELS = {
    f"{name}ForConditionalGeneration": model
    for name, model in {
        "AyaVision": ImageModel("aya_vision", "cohere2", "siglip_vision_model"),
        "Gemma3": ImageModel("gemma3", "gemma3_text", "siglip_vision_model", composed=False),
        "Gemma4": ImageModel("gemma4", "gemma4_text", "gemma4_vision", composed=False),
        "Idefics3": ImageModel("idefics3", "llama", "idefics3_vision"),
        "KimiK25": ImageModel("kimi_k25", "deepseek_v3", "kimi_k25_vision", composed=False),
        "KimiK3": ImageModel("kimi_k3", "kimi_linear", "kimi_k25_vision", composed=False),
        "Llama4": ImageModel("llama4", "llama4_text", "llama4_vision_model", composed=False),
        "LlavaNext": ImageModel("llava_next", "llama", "clip_vision_model"),
        "LlavaOnevision": ImageModel("llava_onevision", "qwen2", "siglip_vision_model"),
        "MiniMaxM3Sparse": ImageModel(
            "minimax_m3_vl", "minimax_m3_vl_text", "minimax_m3_vl_vision", composed=False
        ),
        "Mistral3": ImageModel("mistral3", "mistral", "pixtral"),
        "Qwen2VL": ImageModel("qwen2_vl", "qwen2_vl_text", "qwen2_vl_vision", composed=False),
        "Qwen2_5_VL": ImageModel("qwen2_5_vl", "qwen2_5_vl_text", "qwen2_5_vl_vision", composed=False),
        "Qwen3_5": ImageModel("qwen3_5", "qwen3_5_text", "qwen3_5_vision", composed=False),
        "Qwen3_5Moe": ImageModel("qwen3_5_moe", "qwen3_5_moe_text", "qwen3_5_moe_vision", composed=False),
        "Qwen3VL": ImageModel("qwen3_vl", "qwen3_vl_text", "qwen3_vl_vision", composed=False),
        "Qwen3VLMoe": ImageModel("qwen3_vl_moe", "qwen3_vl_moe_text", "qwen3_vl_moe_vision", composed=False),
        "SmolVLM": ImageModel("smolvlm", "llama", "smolvlm_vision"),
    }.items()
}
# The servers read Kimi K2 as DeepSeek V3.
MODEL_TYPES = frozenset(
    {"kimi_k2", *DECODERS, *TEXT_MODELS.values(), *(each.model_type for each in IMAGE_MODELS.values())}
)
