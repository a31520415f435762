"""The pytorch and vllm backends: what they refuse, what they are told, and their tensors."""

import json
from pathlib import Path

import numpy as np
import pytest
from tritonclient.grpc import InferResult, service_pb2
from tritonclient.utils import deserialize_bytes_tensor, triton_to_np_dtype

from llm_operator.api.frontend import Ports
from llm_operator.api.plan import BuildArguments, EngineOptions, Lora, Quantization
from llm_operator.api.serving import Serving
from llm_operator.models.config import read_facts
from llm_operator.runtimes import runtime_for
from llm_operator.runtimes.codec import Delta, Generation, Sampling, tensor
from llm_operator.runtimes.protocol import Objection, Recipe, Workspace
from llm_operator.runtimes.pytorch import families as pytorch_families
from llm_operator.runtimes.pytorch.image import copy_model
from llm_operator.runtimes.vllm import families
from tests.support.models import config

BOTH = ["pytorch", "vllm"]
WORKSPACE = Workspace("/work")
FP8_CACHE = Quantization(kv_cache="fp8")


def recipe_for(backend, name="llama-3.1-8b", tp=1, pp=1, facts=None, **changes):
    read = read_facts(config(name)).replace(**facts or {})
    options = EngineOptions(
        dtype=runtime_for(backend).default_dtype(read),
        max_seq_len=1024,
        max_batch_size=16,
        max_beam_width=1,
        max_num_tokens=2048,
    )
    return Recipe(read, options.replace(**changes), tp, pp)


def objection(backend, gpu=90, serving=None, **changes):
    runtime, recipe = runtime_for(backend), recipe_for(backend, **changes)
    return (
        runtime.check_model(recipe.facts, recipe.options, Serving(**serving or {}))
        or runtime.check_split(recipe)
        or (
            (mismatch := runtime.check_gpu(recipe, gpu))
            and Objection("UnsupportedGpu", f"{mismatch.cause}. {mismatch.advice}")
        )
    )


def files_of(backend, serving=None, tokens=None, adapters=0, **changes):
    recipe, settings = recipe_for(backend, **changes), Serving(**serving or {})
    files = runtime_for(backend).prepare_server(recipe, settings, WORKSPACE, tokens, adapters).files
    return {
        Path(path).stem: json.loads(text) for path, text in files.items() if path.endswith((".json", ".yaml"))
    }


@pytest.mark.parametrize("backend", BOTH)
@pytest.mark.parametrize(
    "changes",
    [
        {"name": "llama-4-scout", "tp": 8},
        {"name": "llama-3.1-70b", "tp": 4, "pp": 2},
        {"name": "qwen2.5-vl-7b"},
        {"name": "qwen3-32b-fp8"},
        {"name": "deepseek-v3", "tp": 8},
        {"quantization": FP8_CACHE, "gpu": 80},
    ],
)
def test_both_take(backend, changes):
    assert objection(backend, **changes) is None


@pytest.mark.parametrize("backend", BOTH)
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"name": "t5-small"}, "does not load T5ForConditionalGeneration"),
        ({"quantization": Quantization(format="fp8")}, "spec.engine.quantization.format"),
        ({"quantization": Quantization(kv_cache="int8")}, "spec.engine.quantization.kvCache"),
        ({"quantization": FP8_CACHE.replace(exclude_layers=["lm_head"])}, "quantization.excludeLayers"),
        (
            {"quantization": Quantization(kv_cache="fp8", calibration={"samples": 8})},
            "quantization.calibration",
        ),
        ({"extra_args": BuildArguments(build=["--fast_build"])}, "spec.engine.extraArgs"),
        ({"max_beam_width": 2}, "spec.engine.maxBeamWidth"),
        ({"facts": {"rope_scaling": "proportional"}}, "proportional RoPE scaling"),
        ({"facts": {"published_quantization": "hqq"}}, "published as hqq"),
        ({"serving": {"extra_args": ["--http-port=1"]}}, "spec.serving.extraArgs"),
        ({"tp": 3}, "Sizes that work: 1, 2, 4, 8."),
        ({"name": "qwen2.5-7b", "tp": 7}, "4 key-value heads"),
        ({"tp": 8, "pp": 2}, "at most 8 GPUs"),
        ({"gpu": 70}, "spec.gpu.products"),
    ],
)
def test_both_refuse(backend, changes, words):
    assert words in objection(backend, **changes).message


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lora": Lora()}, "spec.adapters"),
        ({"pp": 3}, "32 layers do not divide"),
        ({"gpu": 75, "facts": {"dtype": "float16"}}, "Ampere"),
        ({"dtype": "float16"}, "spec.engine.dtype"),
        ({"facts": {"dtype": "float32"}}, "published in float32"),
        ({"facts": {"published_quantization": "awq"}}, "published as awq"),
        ({"name": "qwen3-32b-fp8", "gpu": 89}, "Hopper"),
        ({"name": "deepseek-v3", "serving": {"chunked_prefill": True}}, "spec.serving.chunkedPrefill"),
    ],
)
def test_what_pytorch_leaves_to_vllm_is_taken_there(changes, words):
    message = objection("pytorch", **changes).message
    assert words in message
    assert "set spec.backend to vllm" in message
    assert objection("vllm", **changes) is None


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"gpu": 75}, "set spec.engine.dtype to float16"),
        ({"gpu": 75, "name": "gemma-2-9b"}, "set spec.engine.dtype to float32"),
        ({"dtype": "float16", "name": "gemma-2-9b"}, "overflows float16"),
        (
            {"gpu": 75, "dtype": "float16", "quantization": FP8_CACHE},
            "remove spec.engine.quantization.kvCache",
        ),
        ({"gpu": 75, "dtype": "float16", "name": "qwen3-32b-fp8"}, "published as fp8"),
        ({"dtype": "float32", "name": "qwen3-32b-fp8"}, "cannot run in float32"),
        ({"name": "starcoder2-3b", "lora": Lora()}, "spec.adapters"),
        ({"max_seq_len": 4096, "serving": {"chunked_prefill": False}}, "spec.serving.chunkedPrefill"),
        ({"tp": 4, "facts": {"intermediate_size": 11008, "published_group_size": 128}}, "groups of 128"),
    ],
)
def test_vllm_refuses(changes, words):
    assert words in objection("vllm", **changes).message


def test_every_field_reaches_vllm():
    serving = {"kv_cache_fraction": 0.8, "prefix_cache": False, "chunked_prefill": False, "cuda_graphs": True}
    assert files_of("vllm", serving, tp=4, pp=2, dtype="float16", quantization=FP8_CACHE)["model"] == {
        "model": "/work/model",
        "load_format": "safetensors",
        "trust_remote_code": False,
        "dtype": "float16",
        "max_model_len": 1024,
        "max_num_seqs": 16,
        "max_num_batched_tokens": 2048,
        "tensor_parallel_size": 4,
        "pipeline_parallel_size": 2,
        "distributed_executor_backend": "mp",
        "kv_cache_dtype": "fp8",
        "enable_prefix_caching": False,
        "enable_chunked_prefill": False,
        "enforce_eager": False,
        "gpu_memory_utilization": 0.8,
    }


def test_every_field_reaches_pytorch():
    serving = {"kv_cache_fraction": 0.8, "prefix_cache": False, "chunked_prefill": False, "cuda_graphs": True}
    assert files_of("pytorch", serving, 4096, tp=4, pp=2, quantization=FP8_CACHE)["model"] == {
        "triton_config": {"max_batch_size": 0, "decoupled": True},
        "model": "/work/model",
        "backend": "pytorch",
        "trust_remote_code": False,
        "dtype": "bfloat16",
        "max_seq_len": 1024,
        "max_batch_size": 16,
        "max_num_tokens": 2048,
        "tensor_parallel_size": 4,
        "pipeline_parallel_size": 2,
        "kv_cache_config": {
            "free_gpu_memory_fraction": 0.8,
            "enable_block_reuse": False,
            "dtype": "fp8",
            "max_tokens": 4096,
        },
        "enable_chunked_prefill": False,
        "cuda_graph_config": {"max_batch_size": 16},
        "stream_interval": 1,
    }


def test_cuda_graphs_are_switched_off_because_both_default_to_them():
    assert files_of("pytorch")["model"]["cuda_graph_config"] is None
    assert files_of("vllm")["model"]["enforce_eager"] is True


@pytest.mark.parametrize(
    ("changes", "token_bytes"),
    [
        ({}, 131072),
        ({"quantization": FP8_CACHE}, 65536),
        ({"name": "deepseek-v2-lite"}, 27 * 576 * 2),
        ({"dtype": "float32"}, 262144),
    ],
)
def test_on_a_shared_gpu_vllm_takes_the_planned_cache_and_asks_for_no_share_of_the_gpu(changes, token_bytes):
    arguments = files_of("vllm", tokens=4096, **changes)["model"]
    assert arguments["kv_cache_memory_bytes"] == 4096 * token_bytes
    assert arguments["gpu_memory_utilization"] == 0.01


@pytest.mark.parametrize(("rank", "taken"), [(1, 1), (4, 8), (64, 64), (65, 128), (512, 512)])
def test_vllm_rounds_the_rank_up_to_one_that_it_has(rank, taken):
    files = files_of("vllm", adapters=2, lora=Lora(max_rank=rank))
    assert (files["model"]["max_lora_rank"], files["model"]["max_loras"]) == (taken, 2)
    assert files["multi_lora"] == {"1": "/work/adapter1", "2": "/work/adapter2"}


@pytest.mark.parametrize(
    ("name", "serving", "longest"),
    [
        ("llama-3.1-8b", {}, 8191),
        ("llama-3.1-8b", {"chunked_prefill": False}, 2048),
        ("deepseek-v3", {}, 2048),
    ],
)
def test_an_unchunked_prompt_must_fit_in_one_pass_of_pytorch(name, serving, longest):
    recipe = recipe_for("pytorch", name, max_seq_len=8192)
    assert runtime_for("pytorch").max_prompt_tokens(recipe, Serving(**serving)) == longest


@pytest.mark.parametrize("backend", BOTH)
def test_triton_gets_the_extra_arguments_and_may_complete_the_configuration(backend):
    serving = Serving(extra_args=["--log-verbose=1"])
    command = runtime_for(backend).server_command(recipe_for(backend), serving, WORKSPACE, Ports())
    assert command[-1] == "--log-verbose=1"
    assert "--disable-auto-complete-config" not in command


def test_a_model_that_already_streams_is_copied_as_it_is_and_an_unknown_one_is_refused():
    later = (
        "llm.generate_async(prompt, sampling_params=SamplingParams(**sampling_params), streaming=streaming)"
    )
    assert copy_model.streaming(later) == later
    with pytest.raises(SystemExit, match=copy_model.UNKNOWN_MODEL):
        copy_model.streaming("llm.generate_async(prompt, parameters, streaming)")


def sent(backend, **sampling):
    def values(each):
        if each.datatype() == "BYTES":
            return deserialize_bytes_tensor(each._get_content()).tolist()
        return np.frombuffer(each._get_content(), triton_to_np_dtype(each.datatype())).tolist()

    generation = Generation("你好", [1], 7, [2, 9], Sampling(**sampling))
    return {each.name(): values(each) for each in runtime_for(backend).codec().encode(generation)}


def decoded(backend, text, reason, **counts):
    outputs = [
        tensor("text_output", "BYTES", [text.encode()]),
        tensor("finish_reason", "BYTES", [reason.encode()]),
    ]
    outputs += [tensor(name, "UINT32", [count]) for name, count in counts.items()]
    response = service_pb2.ModelInferResponse(
        outputs=[{"name": each.name()} for each in outputs],
        raw_output_contents=[each._get_content() for each in outputs],
    )
    return runtime_for(backend).codec().decode(InferResult(response))


def test_vllm_gets_the_sampling_and_the_end_tokens():
    sampling = {
        "temperature": 0.5,
        "top_p": 0.25,
        "top_k": 3,
        "presence_penalty": 1.0,
        "frequency_penalty": -1.0,
    }
    inputs = sent("vllm", seed=-1, **sampling)
    assert inputs["text_input"] == ["你好".encode()]
    others = {"max_tokens": 7, "stop_token_ids": [2, 9], "seed": 2**63 - 1}
    assert json.loads(inputs["sampling_parameters"][0]) == sampling | others
    greedy = json.loads(sent("vllm", top_p=0.0)["sampling_parameters"][0])
    assert (greedy["temperature"], "top_p" in greedy) == (0, False)


def test_pytorch_samples_only_when_it_is_sent_a_parameter():
    plain, chosen = sent("pytorch"), sent("pytorch", temperature=0.5, top_p=0.25, top_k=3)
    names = [f"sampling_param_{name}" for name in ("temperature", "top_p", "top_k")]
    assert [plain[name] for name in names] == [[1], [1], [0]]
    assert [chosen[name] for name in names] == [[0.5], [0.25], [3]]
    assert sent("pytorch", temperature=0)["sampling_param_top_k"] == [1]


@pytest.mark.parametrize(("reason", "tokens"), [("None", 3), ("length", 3), ("stop", 2)])
def test_vllm_may_bring_several_tokens_at_once_and_the_end_token_is_not_counted(reason, tokens):
    delta = decoded("vllm", "é!", reason, num_input_tokens=300, num_output_tokens=3)
    assert delta == Delta(text="é!", text_tokens=tokens, prompt_tokens=300)


def test_pytorch_holds_back_half_a_character_until_the_end():
    assert decoded("pytorch", "a\ufffd", "None") == Delta(text="a", text_tokens=1, cumulative=True)
    assert decoded("pytorch", "a\ufffd", "length").text == "a\ufffd"


def test_the_manual_lists_every_architecture():
    manual = (Path(__file__).parents[2] / "docs/reference/backends.md").read_text()
    for name in (*pytorch_families.ARCHITECTURES, *families.ARCHITECTURES):
        assert f"`{name.removesuffix('ForCausalLM').removesuffix('ForConditionalGeneration')}`" in manual
