"""From a model's folder to a plan or a refusal, as `llm-operator plan` makes them."""

import json
import os
import re

import pytest
import yaml
from click.testing import CliRunner

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import Plan
from llm_operator.cli import main
from llm_operator.jobs.inspect_model import inspect_what_is_there
from llm_operator.models.config import read_facts
from llm_operator.portable.report import Failure
from tests.support import models
from tests.support.deployments import manifest
from tests.support.model_plans import gpu_node, plan_on

A100, B200, H100, H200, L4, L40S = (
    f"NVIDIA-{name}" for name in ("A100-SXM4-80GB", "B200", "H100-80GB-HBM3", "H200", "L4", "L40S")
)
GIB = 2**30
LLAMA_8B, LLAMA_70B = models.config("llama-3.1-8b"), models.config("llama-3.1-70b")
GPT_OSS = models.config("gpt-oss-120b")
QWEN_72B = LLAMA_70B | {
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "intermediate_size": 29568,
    "vocab_size": 152064,
    "rope_scaling": None,
}
QWEN_235B = models.config("qwen3-30b-a3b") | {
    "num_hidden_layers": 94,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 64,
    "moe_intermediate_size": 1536,
}
YARN = {"rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}}


def quantized(config, method, **settings):
    return config | {"quantization_config": {"quant_method": method, **settings}}


def compressed(config, ignore=("lm_head",), **weights):
    group = {"targets": ["Linear"], "weights": {"num_bits": 4, "type": "int", "group_size": 128} | weights}
    return quantized(config, "compressed-tensors", config_groups={"all": group}, ignore=list(ignore))


def modelopt(algorithm, cache="FP8", excluded=("lm_head",)):
    settings = {"quant_algo": algorithm, "kv_cache_quant_algo": cache, "exclude_modules": list(excluded)}
    return {"producer": {"name": "modelopt"}, "quantization": settings | {"group_size": 16}}


def fp8_tensors(name):
    described = models.described(name)
    for tensor in [each for each in described if each.endswith("_proj.weight")]:
        described |= {tensor: ("F8_E4M3", described[tensor][1]), f"{tensor}_scale": ("F32", [])}
    return described


def gpt_oss_tensors():
    layer = {
        "self_attn.q_proj.weight": ("BF16", [4096, 2880]),
        "self_attn.k_proj.weight": ("BF16", [512, 2880]),
        "self_attn.v_proj.weight": ("BF16", [512, 2880]),
        "self_attn.o_proj.weight": ("BF16", [2880, 4096]),
        "mlp.router.weight": ("BF16", [128, 2880]),
    }
    for name, outputs in (("gate_up_proj", 5760), ("down_proj", 2880)):
        layer[f"mlp.experts.{name}_blocks"] = ("U8", [128, outputs, 90, 16])
        layer[f"mlp.experts.{name}_scales"] = ("U8", [128, outputs, 90])
        layer[f"mlp.experts.{name}_bias"] = ("BF16", [128, outputs])
    tables = dict.fromkeys(("model.embed_tokens.weight", "lm_head.weight"), ("BF16", [201088, 2880]))
    return tables | {f"model.layers.{n}.{name}": each for n in range(36) for name, each in layer.items()}


@pytest.fixture
def inspect(tmp_path):
    def inspect(config, described=None, modelopt_file=None):
        (tmp_path / "config.json").write_text(json.dumps(config))
        if described:
            models.write_sparse_weights(tmp_path / "model.safetensors", described)
        if modelopt_file:
            (tmp_path / "hf_quant_config.json").write_text(json.dumps(modelopt_file))
        return inspect_what_is_there(tmp_path).facts

    return inspect


@pytest.mark.parametrize(
    ("config", "modelopt_file", "line"),
    [
        (
            models.UNKNOWN,
            None,
            "parameter count unknown, published as bfloat16 (size unknown)",
        ),
        (models.config("command-r-35b"), None, "35.0B parameters, published as float16 (65.2 GiB)"),
        (GPT_OSS, None, "116.8B parameters, published as mxfp4 (60.8 GiB)"),
        (LLAMA_8B | {"torch_dtype": None}, None, "published as an unknown type (at most 29.9 GiB)"),
        (LLAMA_70B, modelopt("FP8"), "published as ModelOpt FP8 with scales for an FP8 KV cache (67.7 GiB)"),
        (LLAMA_8B, modelopt("MIXED_PRECISION", None), "ModelOpt MIXED_PRECISION (size unknown)"),
    ],
)
def test_the_model_line_is_right_or_says_what_is_unknown(inspect, tmp_path, config, modelopt_file, line):
    inspect(config, None, modelopt_file)
    (nodes := tmp_path / "nodes.yaml").write_text(yaml.safe_dump(gpu_node(H200, 1)))
    arguments = ["plan", "-f", "-", f"--nodes={nodes}", f"--model-dir={tmp_path}"]
    result = CliRunner().invoke(main, arguments, yaml.safe_dump(manifest()), catch_exceptions=False)
    assert line in " ".join(result.output.split())


def test_qwen3_vl_holds_its_tied_table_twice():
    plan = plan_on(read_facts(models.config("qwen3-vl-2b")), L4)
    assert plan.memory.weights_mib / 1024 == pytest.approx(4.5, abs=0.05)


@pytest.mark.parametrize("described", [None, fp8_tensors("llama-3.1-70b")], ids=["settings", "headers"])
def test_modelopt_fp8_is_planned_at_its_own_size(inspect, described):
    facts = inspect(LLAMA_70B, described, modelopt("FP8"))
    plan = plan_on(facts, H100, 2, {"backend": "pytorch", "gpu.tensorParallel": 2})
    assert facts.weight_bytes / GIB == pytest.approx(67.7, abs=0.05)
    assert (plan.backend, round(plan.memory.weights_mib / 1024)) == ("pytorch", 35)
    assert "ModelOpt FP8 needs" in plan_on(facts, A100, 2, {"backend": "pytorch"}).message
    assert plan_on(facts, A100, 2).backend == "vllm"


def test_modelopt_nvfp4_needs_blackwell_on_pytorch_but_not_on_vllm(inspect):
    facts = inspect(QWEN_235B, None, modelopt("NVFP4"))
    assert facts.weight_bytes / GIB == pytest.approx(125, abs=0.5)
    assert plan_on(facts, H100, 8).backend == "vllm"
    refusal = plan_on(facts, H100, 8, {"backend": "pytorch"})
    assert (refusal.reason, "ModelOpt NVFP4" in refusal.message) == ("UnsupportedGpu", True)
    assert plan_on(facts, B200, 8, {"backend": "pytorch"}).backend == "pytorch"


@pytest.mark.parametrize(
    ("method", "has_file", "backends"),
    [("modelopt", True, {"pytorch", "vllm"}), ("modelopt", False, {"vllm"}), (None, True, {"pytorch"})],
)
def test_each_server_reads_modelopt_from_its_own_file(method, has_file, backends):
    config = quantized(LLAMA_8B, method, quant_algo="FP8", kv_cache_scheme={"num_bits": 8, "type": "float"})
    facts = read_facts(config, None, modelopt("FP8") if has_file else None)
    plans = {name: plan_on(facts, H100, 1, {"backend": name}) for name in ("tensorrt", "pytorch", "vllm")}
    assert {name for name, plan in plans.items() if isinstance(plan, Plan)} == backends
    assert facts.published_kv_cache == "fp8"


@pytest.mark.parametrize("described", [None, gpt_oss_tensors()], ids=["settings", "headers"])
def test_gpt_oss_is_mxfp4_beside_bfloat16(inspect, described):
    facts = inspect(GPT_OSS, described)
    assert (facts.dtype, facts.weight_bytes / GIB) == ("bfloat16", pytest.approx(60.8, abs=0.05))
    plan = plan_on(facts, H100, 1, {"serving.kvCacheFraction": 0.95})
    assert plan.backend == "vllm"
    assert plan.memory.weights_mib * 2**20 >= facts.weight_bytes
    assert plan_on(facts, B200, 1, {"backend": "pytorch"}).engine.dtype == "bfloat16"
    assert plan_on(facts, H100, 8, {"gpu.tensorParallel": 8}).gpu.tensor_parallel == 8


def test_compressed_4_bit_llama_70b_fits_one_a100():
    plan = plan_on(read_facts(compressed(LLAMA_70B)), A100)
    assert (plan.backend, plan.memory.weights_mib / 1024) == ("vllm", pytest.approx(36.8, abs=0.05))


def test_modules_kept_in_16_bits_are_counted():
    kept = [f"model.layers.{n}.self_attn.{part}_proj" for n in range(126) for part in "qkvo"]
    kept += [f"model.layers.{n}.mlp.{part}_proj" for n in (0, 125) for part in ("gate", "up", "down")]
    facts = read_facts(quantized(models.config("llama-3.1-405b"), "fbgemm_fp8", modules_to_not_convert=kept))
    assert facts.weight_bytes / GIB == pytest.approx(453.7, abs=0.1)
    assert plan_on(facts, H100, 8).memory.weights_mib / 1024 >= 56.7


@pytest.mark.parametrize(
    ("pattern", "modules"),
    [
        ("model.layers.1.mlp", 3),
        ("model.layers.1*.mlp.up_proj", 11),
        ("down_proj", 32),
        ("re:.*\\.(gate|up)_proj$", 64),
        ("language_model.model.layers.3.mlp.*", 3),
        ("gate", 0),
    ],
)
def test_every_spelling_of_an_exclusion_is_read(pattern, modules):
    whole, less = (
        read_facts(compressed(LLAMA_8B, ignore, num_bits=8, type="float", group_size=None))
        for ignore in ([], [pattern])
    )
    assert less.weight_bytes - whole.weight_bytes == modules * 4096 * 14336


def test_a_split_keeps_fp8_blocks_whole():
    facts = read_facts(quantized(QWEN_235B, "fp8", weight_block_size=[128, 128]))
    plan = plan_on(facts, H100, 8, {"backend": "pytorch", "gpu.pipelineParallel": 2, "gpu.tensorParallel": 4})
    assert (plan.gpu.tensor_parallel, plan.gpu.pipeline_parallel) == (4, 2)
    refusal = plan_on(facts, H100, 8, {"backend": "pytorch", "gpu.tensorParallel": 8})
    assert "expert width of 1536 does not divide by it into whole blocks of 128" in refusal.message


def test_a_split_keeps_compressed_groups_whole():
    refusal = plan_on(read_facts(compressed(QWEN_72B)), H100, 2, {"gpu.tensorParallel": 2})
    assert refusal.reason == "InvalidSplit"
    assert "29568 does not divide by it into whole groups of 128" in refusal.message


@pytest.mark.parametrize(
    ("method", "settings", "fault", "backend"),
    [
        ("awq", {"zero_point": True, "version": "GEMM"}, None, "tensorrt"),
        ("gptq", {"sym": True, "desc_act": False}, None, "tensorrt"),
        ("gptq", {"sym": True, "desc_act": True}, "desc_act=true", None),
        ("gptq", {"sym": False}, "sym=false", None),
        ("gptq", {"sym": True, "checkpoint_format": "gptq_v2"}, "checkpoint_format=gptq_v2", "vllm"),
        ("gptq", {"sym": True, "checkpoint_format": "marlin"}, "checkpoint_format=marlin", None),
        ("awq", {"zero_point": True, "version": "gemv"}, "version=gemv", None),
        ("awq", {"zero_point": False}, "zero_point=false", None),
        ("awq", {"zero_point": True, "bits": 3}, "3 bits", None),
    ],
)
def test_auto_moves_on_from_a_layout_that_the_converter_misreads(method, settings, fault, backend):
    facts = read_facts(quantized(LLAMA_8B, method, **settings))
    assert getattr(plan_on(facts, L40S), "backend", None) == backend
    if fault:
        assert fault in plan_on(facts, L40S, 1, {"backend": "tensorrt"}).message
    if not backend:
        assert fault in plan_on(facts, L40S, 1, {"backend": "vllm"}).message


def test_fp8_without_blocks_goes_to_vllm():
    assert plan_on(read_facts(quantized(LLAMA_8B, "fp8", activation_scheme="static")), H100).backend == "vllm"


@pytest.mark.parametrize("backend", ["auto", "tensorrt", "pytorch", "vllm", "cpu"])
@pytest.mark.parametrize(
    ("config", "described", "modelopt_file", "words"),
    [
        (LLAMA_8B, fp8_tensors("llama-3.1-8b"), None, "F8_E4M3"),
        (LLAMA_8B | {"torch_dtype": "float8_e4m3fn"}, None, None, "FLOAT8_E4M3FN"),
        (LLAMA_8B, None, modelopt("W4A8_AWQ", None), "ModelOpt W4A8_AWQ"),
        (LLAMA_8B, None, modelopt("NVFP4", "NVFP4"), "ModelOpt NVFP4"),
        (compressed(LLAMA_8B, num_bits=3), None, None, "compressed-tensors INT3"),
        (LLAMA_8B, None, modelopt("MIXED_PRECISION", None), "ModelOpt MIXED_PRECISION"),
        (
            quantized(LLAMA_8B, "fbgemm_fp8"),
            models.described("llama-3.1-8b"),
            None,
            "quantization_config|fbgemm_fp8",
        ),
        (
            LLAMA_8B | {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}},
            None,
            None,
            "Python code",
        ),
    ],
)
def test_what_no_backend_loads_is_refused_by_name(backend, config, described, modelopt_file, words):
    facts = read_facts(config, described and models.tensors(described), modelopt_file)
    assert re.search(words, plan_on(facts, H100, 1, {"backend": backend}).message)


def test_16_bit_weights_beside_a_leftover_modelopt_file_are_still_built(inspect):
    facts = inspect(LLAMA_8B, models.described("llama-3.1-8b"), modelopt("FP8"))
    assert (facts.published_as, plan_on(facts, H100).backend) == ("bfloat16", "tensorrt")
    assert "delete hf_quant_config.json" in plan_on(facts, H100, 1, {"backend": "vllm"}).message


def test_a_size_that_only_the_headers_tell_is_not_guessed():
    facts = read_facts(quantized(LLAMA_8B, "gptq", sym=True, dynamic={"-:.*mlp.*": {}}))
    assert "safetensors" in plan_on(facts, H100, 1, {"backend": "vllm"}).message


@pytest.mark.parametrize(
    ("name", "declared", "edits"), [("qwen2.5-7b", 32768, {}), ("qwen3-32b-fp8", 40960, {"backend": "vllm"})]
)
def test_yarn_extends_the_original_length(name, declared, edits):
    facts = read_facts(models.config(name) | YARN | {"max_position_embeddings": declared})
    assert plan_on(facts, H200, 1, edits | {"engine.maxSeqLen": 131072}).backend == "vllm"
    assert (
        "context length is 131,072" in plan_on(facts, H200, 1, edits | {"engine.maxSeqLen": 131073}).message
    )


@pytest.mark.parametrize("backend", ["tensorrt", "pytorch"])
def test_tensorrt_llm_applies_yarn_only_to_the_declared_positions(backend):
    def plan(declared, length):
        facts = read_facts(models.config("qwen2.5-7b") | YARN | {"max_position_embeddings": declared})
        return plan_on(facts, H100, 1, {"backend": backend, "engine.maxSeqLen": length})

    assert "set max_position_embeddings there to 131,072" in plan(32768, 32769).message
    assert plan(32768, 32768).backend == plan(131072, 131072).backend == backend


@pytest.mark.parametrize(
    ("name", "scaling", "positions", "builds"),
    [
        ("llama-2-7b", "linear", 4096, True),
        ("gemma-2-9b", "linear", 8192, False),
        ("starcoder2-3b", "dynamic", 16384, False),
        ("phi-3-mini", "longrope", 131072, True),
        ("phi-3-mini", "longrope", 32768, False),
        ("phi-3-mini", "default", 131072, False),
    ],
)
def test_a_converter_that_would_drop_the_scaling_is_passed_over(name, scaling, positions, builds):
    settings = {"rope_scaling": {"type": scaling, "factor": 2}, "max_position_embeddings": positions}
    assert (plan_on(read_facts(models.config(name) | settings), H100).backend == "tensorrt") == builds


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: os.truncate(folder / "model.safetensors", 10**6), "1,000,000 of its"),
        (lambda folder: (folder / "model.safetensors").write_text("version 1\noid sha256:0"), "git lfs pull"),
        (
            lambda folder: (folder / "model.safetensors").rename(folder / "model-1-of-2.safetensors"),
            "neither",
        ),
        (
            lambda folder: (folder / "hf_quant_config.json").write_text("{"),
            "hf_quant_config.json is not valid",
        ),
    ],
)
def test_damaged_files_do_not_become_a_guess(inspect, tmp_path, damage, words):
    inspect(LLAMA_8B, models.described("llama-3.1-8b"))
    damage(tmp_path)
    with pytest.raises(Failure, match=words):
        inspect_what_is_there(tmp_path)


@pytest.mark.parametrize(
    ("published", "backend"),
    [
        ({}, "tensorrt"),
        ({"publishedQuantization": "awq", "publishedBits": 4, "publishedGroupSize": 128}, "tensorrt"),
        ({"publishedQuantization": "fp8", "publishedBits": 8}, "vllm"),
        ({"publishedQuantization": "compressed-tensors"}, "vllm"),
    ],
)
def test_facts_of_the_first_inspection_still_plan(published, backend):
    stored = {
        "architecture": "LlamaForCausalLM",
        "dtype": "bfloat16",
        "layers": 32,
        "hiddenSize": 4096,
        "intermediateSize": 14336,
        "attentionHeads": 32,
        "kvHeads": 8,
        "headSize": 128,
        "vocabSize": 128256,
        "maxPositions": 131072,
        "parameters": 8_030_261_248,
        "tiedEmbeddings": False,
        "weightBytes": 9_000_000_000,
        "ropeScaling": "llama3",
    }
    assert plan_on(ModelFacts.from_json(stored | published), H100).backend == backend


def test_learned_positions_limit_an_encoder_decoder():
    refusal = plan_on(read_facts(models.config("bart-large-cnn")), H100, 1, {"engine.maxSeqLen": 1025})
    assert "context length is 1,024" in refusal.message
