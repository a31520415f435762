"""The commands of the tensorrt backend."""

import re
import subprocess
import sys

import pytest
from google.protobuf import text_format
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from tritonclient.grpc import model_config_pb2

from llm_operator.api.frontend import Ports
from llm_operator.api.serving import Serving
from llm_operator.runtimes import triton
from llm_operator.runtimes.tensorrt import RUNTIME, building
from llm_operator.runtimes.tensorrt.families import CONVERTERS
from tests.standins.nvidia_standin import mpirun
from tests.standins.nvidia_standin.fill_template import fill
from tests.standins.nvidia_standin.flags import parser_for
from tests.standins.recipes import WORKSPACE, recipe_for
from tests.standins.templates import TEMPLATES
from tests.support.models import NAMES

PATHS = "--model_dir /tmp/work/model --output_dir /tmp/work/checkpoint"
GEMMA_PATHS = "--model-dir /tmp/work/model --output-model-dir /tmp/work/checkpoint"
SIZES = "--dtype bfloat16 --tp_size 2"


def commands(recipe):
    return [" ".join(step.command) for step in RUNTIME.build(recipe, WORKSPACE).steps]


def repository(recipe, serving, kv_cache_tokens=None):
    """Each model's configuration, as Triton would read it."""
    steps = RUNTIME.prepare_server(recipe, serving, WORKSPACE, kv_cache_tokens).steps
    fills = [step for step in steps if "-i" in step.command]
    filled = {step.command[-2].split("/")[-2]: step.command[-1] for step in fills}
    return {
        name: text_format.Parse(fill(TEMPLATES[name], substitutions), model_config_pb2.ModelConfig())
        for name, substitutions in filled.items()
    }


def parameters(recipe=None, **serving):
    engine = repository(recipe or recipe_for(), Serving(**serving))["tensorrt_llm"]
    return {key: p.string_value for key, p in engine.parameters.items() if "${" not in p.string_value}


def test_loading_the_backend_loads_no_tensor_library():
    check = "import sys, llm_operator.runtimes.tensorrt; print({'numpy', 'tritonclient'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
    assert RUNTIME.codec().model == "tensorrt_llm"


@pytest.mark.parametrize(
    ("architectures", "family", "flags"),
    [
        ("LlamaFor MistralFor MixtralFor", "llama", f"{PATHS} {SIZES} --pp_size 1"),
        ("Qwen2For Qwen2MoeFor Qwen3For Qwen3MoeFor", "qwen", f"{PATHS} {SIZES} --pp_size 1"),
        ("PhiFor Phi3For PhiMoEFor", "phi", f"{PATHS} {SIZES}"),
        (
            "GemmaFor Gemma2For Gemma3For",
            "gemma",
            f"--ckpt-type hf --load_model_on_cpu {GEMMA_PATHS} --dtype bfloat16 --world-size 2",
        ),
        ("GPT2LMHeadModel", "gpt", f"--gpt_variant gpt2 --load_model_on_cpu {PATHS} {SIZES} --pp_size 1"),
        ("GPTBigCodeFor", "gpt", f"--gpt_variant starcoder --load_model_on_cpu {PATHS} {SIZES} --pp_size 1"),
        ("Starcoder2For", "gpt", f"--gpt_variant starcoder2 --load_model_on_cpu {PATHS} {SIZES} --pp_size 1"),
    ],
)
def test_each_family_has_its_own_script_and_flags(architectures, family, flags):
    for architecture in architectures.replace("For", "ForCausalLM").split():
        convert, _ = commands(recipe_for(tp=2, facts={"architecture": architecture}))
        assert convert == f"python3 /app/examples/models/core/{family}/convert_checkpoint.py {flags}"


def test_one_worker_builds_every_rank_with_the_planned_limits():
    convert, build = commands(recipe_for(tp=2, pp=4, max_num_tokens=2048, build=["--reduce_fusion=enable"]))
    assert convert.endswith("--tp_size 2 --pp_size 4")
    assert build == (
        "trtllm-build --checkpoint_dir /tmp/work/checkpoint --output_dir /tmp/work/stored/engine --workers 1 "
        "--max_batch_size 64 --max_seq_len 8192 --max_num_tokens 2048 --max_beam_width 1 --gemm_plugin auto "
        "--kv_cache_type paged --use_paged_context_fmha enable --reduce_fusion=enable"
    )


@pytest.mark.parametrize(("name", "precision"), [("int8_wo", "int8"), ("int4_wo", "int4")])
def test_the_converter_quantizes_weights(name, precision):
    convert, _ = commands(recipe_for(quantize=name, convert=["--use_parallel_embedding"]))
    assert convert.endswith(f"--use_weight_only --weight_only_precision {precision} --use_parallel_embedding")


@pytest.mark.parametrize(
    ("name", "published", "chosen"),
    [
        ("llama-3.1-8b", "bfloat16", "bfloat16"),
        ("llama-3.1-8b", "float16", "float16"),
        ("gpt2", "float32", "float16"),
        ("gemma-2-9b", "float32", "bfloat16"),
    ],
)
def test_the_default_dtype_has_16_bits(name, published, chosen):
    assert RUNTIME.default_dtype(recipe_for(name, facts={"dtype": published}).facts) == chosen


def test_float32_does_without_the_fused_attention_kernels_and_what_needs_them():
    recipe = recipe_for(dtype="float32", max_seq_len=2048, max_num_tokens=512)
    assert commands(recipe)[1].endswith("--context_fmha disable --max_input_len 2047")
    assert parameters(recipe)["enable_chunked_context"] == "false"
    assert parameters(recipe)["enable_kv_cache_reuse"] == "false"
    assert RUNTIME.max_prompt_tokens(recipe, Serving(chunked_prefill=False)) == 2047


def test_the_engine_batches_in_flight_and_streams():
    engine = repository(recipe_for(), Serving())["tensorrt_llm"]
    assert (engine.backend, engine.max_batch_size) == ("tensorrtllm", 64)
    assert engine.model_transaction_policy.decoupled
    assert parameters() == {
        "gpt_model_type": "inflight_fused_batching",
        "gpt_model_path": "/tmp/work/stored/engine",
        "batch_scheduler_policy": "guaranteed_no_evict",
        "exclude_input_in_output": "true",
        "max_beam_width": "1",
        "kv_cache_free_gpu_mem_fraction": "0.9",
        "enable_kv_cache_reuse": "true",
        "enable_chunked_context": "true",
        "cuda_graph_mode": "false",
        "normalize_log_probs": "false",
        "guided_decoding_backend": "xgrammar",
        "xgrammar_tokenizer_info_path": "/tmp/work/xgrammar.json",
    }


@pytest.mark.parametrize(
    ("option", "changes"),
    [
        ({"kv_cache_fraction": 0.5}, {"kv_cache_free_gpu_mem_fraction": "0.5"}),
        ({"prefix_cache": False}, {"enable_kv_cache_reuse": "false"}),
        ({"chunked_prefill": False}, {"enable_chunked_context": "false"}),
        ({"cuda_graphs": True}, {"cuda_graph_mode": "true", "cuda_graph_cache_size": "64"}),
    ],
)
def test_a_serving_option_changes_its_parameter_and_no_other(option, changes):
    assert parameters(**option) == parameters() | changes


def test_a_share_of_a_gpu_caps_the_kv_cache():
    engine = repository(recipe_for(), Serving(), kv_cache_tokens=40_000)["tensorrt_llm"]
    assert engine.parameters["max_tokens_in_paged_kv_cache"].string_value == "40000"


@pytest.mark.parametrize(("batch", "queue"), [(1, 0), (64, 256)])
def test_tritons_queue_holds_all_that_the_frontend_admits(batch, queue):
    engine = repository(recipe_for(max_batch_size=batch), Serving(max_queue=queue))["tensorrt_llm"]
    assert engine.dynamic_batching.default_queue_policy.max_queue_size > batch + queue


@pytest.mark.parametrize(
    ("architecture", "window", "expected"),
    [
        ("MistralForCausalLM", 4096, "4096"),
        ("MistralForCausalLM", 8192, None),
        ("MistralForCausalLM", None, None),
        ("Qwen2ForCausalLM", 4096, None),
        ("Gemma2ForCausalLM", 4096, "4096,8192"),
        ("Gemma3ForCausalLM", 512, "512,512,512,512,512,8192"),
    ],
)
def test_the_server_is_told_of_sliding_windows(architecture, window, expected):
    recipe = recipe_for(facts={"architecture": architecture, "sliding_window": window})
    assert parameters(recipe).get("max_attention_window_size") == expected


@pytest.mark.parametrize(
    ("chunked", "tokens", "limit"), [(True, 512, 8191), (False, 512, 512), (False, 8192, 8191)]
)
def test_an_unchunked_prompt_must_fit_one_forward_pass(chunked, tokens, limit):
    recipe = recipe_for(max_num_tokens=tokens)
    assert RUNTIME.max_prompt_tokens(recipe, Serving(chunked_prefill=chunked)) == limit


def test_one_gpu_needs_no_mpi():
    command = RUNTIME.server_command(recipe_for(), Serving(), WORKSPACE, Ports())
    assert command[:2] == ["/opt/tritonserver/bin/tritonserver", "--model-repository=/tmp/work/repository"]


def test_only_the_first_rank_loads_the_whole_repository():
    program, *words = RUNTIME.server_command(recipe_for(tp=2, pp=2), Serving(), WORKSPACE, Ports())
    _, ranks, _ = mpirun.parse(words)
    assert program == "mpirun"
    assert ["--load-model=tensorrt_llm" in rank for rank in ranks] == [False, True, True, True]
    assert len({word for rank in ranks for word in rank if "shm-region-prefix-name" in word}) == 4


@st.composite
def extra_arguments(draw, flags):
    words = []
    for flag in draw(st.lists(st.sampled_from(list(flags)), max_size=3)) if flags else []:
        if flags[flag] is None:
            words.append(flag)
        else:
            value = draw(
                st.just("2") if "moe" in flag else st.from_regex(flags[flag].pattern, fullmatch=True)
            )
            words += draw(st.sampled_from([[flag, value], [f"{flag}={value}"]]))
    return words


@st.composite
def accepted(draw):
    architecture = draw(
        st.sampled_from([name for name in CONVERTERS if CONVERTERS[name].family != "enc_dec"])
    )
    recipe = recipe_for(
        draw(st.sampled_from(NAMES)),
        draw(st.sampled_from([1, 2, 4, 8])),
        draw(st.sampled_from([1, 1, 2])),
        facts={"architecture": architecture},
        dtype=draw(st.sampled_from(["float16", "bfloat16", "float32"])),
        quantize=draw(st.sampled_from([None, None, "int8_wo", "int4_wo"])),
        max_seq_len=draw(st.integers(2, 1024)),
        max_batch_size=draw(st.integers(1, 2048)),
        convert=draw(extra_arguments(CONVERTERS[architecture].extra_flags)),
        build=draw(extra_arguments(building.EXTRA_FLAGS)),
    )
    serving = Serving(
        kv_cache_fraction=draw(st.floats(0.05, 0.98)),
        cuda_graphs=draw(st.booleans()),
        extra_args=draw(extra_arguments(triton.EXTRA_FLAGS)),
    )
    assume(not (RUNTIME.check_model(recipe.facts, recipe.options, serving) or RUNTIME.check_split(recipe)))
    return recipe, serving


@pytest.fixture(scope="module")
def parsers():
    families = {f"convert_{converter.family}" for converter in CONVERTERS.values()}
    return {name: parser_for(name) for name in ("trtllm-build", "tritonserver", *families)}


@settings(max_examples=80, derandomize=True, database=None, deadline=None)
@given(accepted())
def test_every_command_passes_the_real_programs_flag_tables(parsers, case):
    recipe, serving = case
    convert, build = (step.command for step in RUNTIME.build(recipe, WORKSPACE).steps)
    converted = vars(parsers[f"convert_{convert[1].split('/')[-2]}"].parse_args(convert[2:]))
    assert (converted.get("world_size") or converted["tp_size"] * converted["pp_size"]) == recipe.ranks
    assert converted["dtype"] == recipe.options.dtype
    assert parsers["trtllm-build"].parse_args(build[1:]).max_seq_len == recipe.options.max_seq_len
    server = RUNTIME.server_command(recipe, serving, WORKSPACE, Ports())
    ranks = mpirun.parse(server[1:])[1] if server[0] == "mpirun" else [server]
    assert [parsers["tritonserver"].parse_args(rank[1:]).grpc_port for rank in ranks] == [8001] * recipe.ranks
    assert set(repository(recipe, serving)) == set(TEMPLATES)


def test_every_flag_allowed_is_a_real_one(parsers):
    allowed = {"trtllm-build": building.EXTRA_FLAGS, "tritonserver": triton.EXTRA_FLAGS}
    allowed |= {f"convert_{converter.family}": converter.extra_flags for converter in CONVERTERS.values()}
    for program, flags in allowed.items():
        assert set(flags) <= set(re.findall(r"--[\w-]+", parsers[program].format_help()))
