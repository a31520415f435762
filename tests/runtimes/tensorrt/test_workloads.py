"""What the tensorrt backend does and refuses for encoder-decoder models, adapters and groups."""

import pytest

from llm_operator.api.frontend import Ports
from llm_operator.api.plan import Lora
from llm_operator.api.serving import Serving
from llm_operator.portable.launch import node
from llm_operator.runtimes.tensorrt import RUNTIME, lora
from tests.standins.nvidia_standin import mpirun
from tests.standins.nvidia_standin.flags import parser_for
from tests.standins.recipes import WORKSPACE, recipe_for

ADAPTED = {"dtype": "float16", "lora": Lora()}
T5 = {"name": "t5-small", "max_seq_len": 512}


def objection(recipe, **serving):
    found = RUNTIME.check_model(recipe.facts, recipe.options, Serving(**serving))
    found = found or RUNTIME.check_split(recipe)
    return found and found.message


def compilations(recipe):
    parser = parser_for("trtllm-build")
    commands = (step.command for step in RUNTIME.build(recipe, WORKSPACE).steps)
    return [parser.parse_args(command[1:]) for command in commands if command[0] == "trtllm-build"]


@pytest.mark.parametrize(
    ("name", "changes", "dtype", "fused"),
    [
        ("flan-t5-small", {}, "bfloat16", "disable"),
        ("t5-small", {"facts": {"architecture": "MT5ForConditionalGeneration"}}, "bfloat16", "disable"),
        ("bart-large-cnn", {}, "float16", "enable"),
        ("mbart-large-50", {"dtype": "float32"}, "float32", "disable"),
    ],
)
def test_prompt_and_answer_each_get_the_whole_length(name, changes, dtype, fused):
    recipe = recipe_for(name, max_seq_len=700, max_beam_width=4, **changes)
    assert objection(recipe) is None
    encoder, decoder = compilations(recipe)
    assert (encoder.max_input_len, encoder.max_seq_len, encoder.kv_cache_type) == (700, 700, "disabled")
    assert (decoder.max_input_len, decoder.max_seq_len, decoder.max_encoder_input_len) == (2, 700, 700)
    for half in (encoder, decoder):
        assert (half.gpt_attention_plugin, half.context_fmha, half.max_beam_width) == (dtype, fused, 4)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (T5 | {"quantize": "int8_wo"}, "would accept int8_wo or int4_wo and write 16-bit weights"),
        (T5 | {"quantize": "fp8"}, "quantizes no encoder-decoder"),
        (T5 | {"quantize": {"kv_cache": "int8"}}, "quantizes no encoder-decoder"),
        (T5 | {"pp": 2}, "in one stage only. Sizes that work: 1."),
        (T5 | {"tp": 2, "facts": {"vocab_size": 32101}}, "vocabulary of 32101"),
        (T5 | {"max_seq_len": 2}, "2 start tokens"),
        (T5 | ADAPTED, "No backend takes adapters on an encoder-decoder"),
        (ADAPTED | {"name": "mixtral-8x7b"}, "not for MixtralForCausalLM"),
        (ADAPTED | {"name": "phi-3-mini"}, "not for Phi3ForCausalLM"),
        (ADAPTED | {"dtype": "bfloat16"}, "Set spec.engine.dtype to float16"),
        (ADAPTED | {"quantize": "nvfp4"}, "no adapter over nvfp4"),
        (ADAPTED | {"facts": {"published_quantization": "fbgemm_fp8"}}, "no adapter over fbgemm_fp8"),
        (ADAPTED | {"facts": {"head_size": 64}}, "o_proj for a square matrix"),
        (ADAPTED | {"name": "qwen2.5-0.5b", "lora": Lora(max_rank=129)}, "only 128 wide"),
        (ADAPTED | {"tp": 8, "facts": {"kv_heads": 4}}, "Sizes that work: 1, 2, 4."),
        ({"tp": 16, "nodes": 2}, "whole stages"),
        ({"tp": 8, "pp": 4, "nodes": 2}, "at most 8 GPUs of each node"),
    ],
)
def test_what_would_fail_or_do_nothing_is_refused(changes, words):
    assert words in objection(recipe_for(**changes))


@pytest.mark.parametrize("feature", ["prefix_cache", "chunked_prefill"])
def test_an_encoder_decoder_refuses_the_features_that_it_would_switch_off(feature):
    assert "take no encoder" in objection(recipe_for(**T5), **{feature: True})


@pytest.mark.parametrize("quantize", [None, "fp8", "int8_sq", "int8_wo", "int4_wo", "int4_awq", "w4a8_awq"])
def test_an_engine_is_built_for_adapters_over_each_format_that_takes_them(quantize):
    wanted = Lora(max_rank=16, target_modules=["v_proj", "up_proj"])
    recipe = recipe_for(dtype="float16", quantize=quantize, lora=wanted, build=["--monitor_memory"])
    assert objection(recipe) is None
    (given,) = compilations(recipe)
    assert (given.lora_plugin, given.max_lora_rank) == ("float16", 16)
    assert set(given.lora_target_modules) == {"attn_q", "attn_k", "attn_v", "mlp_gate"}


def test_a_cache_page_holds_the_largest_adapter():
    # Llama-3.1-8B: rows of 4096 + 1024 values. k and v take one each, q and o two, the other three four.
    recipe = recipe_for(**ADAPTED)
    assert lora.cache_page_bytes(recipe) == 32 * 64 * 18 * 5120 * 2
    assert lora.cache_page_bytes(recipe_for(pp=2, **ADAPTED)) == 16 * 64 * 18 * 5120 * 2
    assert lora.gpu_fraction(recipe) == 0.09


@pytest.mark.parametrize(("tp", "pp", "nodes"), [(8, 2, 2), (4, 4, 2), (1, 3, 3)])
def test_no_pipeline_stage_spans_two_nodes(tp, pp, nodes):
    recipe = recipe_for(tp=tp, pp=pp, nodes=nodes, facts={"layers": 48})
    assert objection(recipe) is None
    _, _, hosts = mpirun.parse(RUNTIME.server_command(recipe, Serving(), WORKSPACE, Ports())[1:])
    assert hosts == [node(index) for index in range(nodes) for _ in range(tp * pp // nodes)]
