"""Lookahead decoding: what the builder, the executor and the attention kernels refuse of it."""

from .machine import Refusal

MODE = "lookahead_decoding"
SIZES = ("lookahead_window_size", "lookahead_ngram_size", "lookahead_verification_set_size")
NO_KERNEL = "Assertion failed: No available XQA kernels are found for speculative decoding mode."


def check_build(args, checkpoint):
    if args.speculative_decoding_mode == MODE and checkpoint["architecture"].startswith("Phi"):
        raise Refusal("TypeError: forward() got an unexpected keyword argument 'spec_decoding_params'")


def load(settings, config, pools):
    """The most draft tokens that one step accepts. 0 for another engine, whose decoding mode is overwritten."""
    model, limits = config["pretrained_config"], config["build_config"]
    if settings.get("decoding_mode") == "lookahead" and not all(size in settings for size in SIZES):
        raise Refusal("Decoding mode is set to lookahead but lookahead parameters are not specified.")
    if limits.get("speculative_decoding_mode") != MODE:
        return 0
    if settings.get("decoding_mode") != "lookahead":
        raise Refusal("stand-in: the sizes are read only if decoding_mode is lookahead")
    window, ngram, candidates = (int(settings[size]) for size in SIZES)
    if max(ngram - 2, 0) + (window - 1 + candidates) * (ngram - 1) > limits["max_draft_len"]:
        raise Refusal("Assertion failed: maxDraftTokens <= mModelConfig.getMaxDecodingDraftTokens()")
    if model["architecture"] == "DecoderModel":
        raise Refusal("Assertion failed: Speculative decoding module is not set to decoder domain")
    if int(settings.get("max_beam_width", 1)) > 1:
        raise Refusal("Assertion failed: Lookahead requires beam width = 1")
    if len(pools) > 1:
        raise Refusal(
            "Assertion failed: Rewinding KV cache blocks for models with multiple pools is not supported"
        )
    if model["mapping"]["pp_size"] > 1:
        raise Refusal("stand-in: only the last pipeline stage knows which draft tokens were accepted")
    return ngram - 1


def step_failure(config, gpu):
    """What fails each step that verifies draft tokens. The engine loads, and a prompt's pass works."""
    model = config["pretrained_config"]
    group, size = model["num_attention_heads"] // model["num_key_value_heads"], model["head_size"]
    compiled = 64 % group == 0 and group <= 32 and size % 16 == 0 and size <= 256
    precompiled = size == 128 and gpu["computeCapability"] <= 90
    if model["dtype"] == "float32" or 100 <= gpu["computeCapability"] < 120 or not (compiled or precompiled):
        return NO_KERNEL
    if config["build_config"]["lora_config"]:
        return "Assertion failed: LoraParams and input dims don't match"
    return None
