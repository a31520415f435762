"""What the tensorrt backend refuses beforehand, and how it names what failed."""

import pytest

from llm_operator.api.serving import Serving
from llm_operator.runtimes.tensorrt import RUNTIME
from tests.standins.recipes import recipe_for
from tests.support.models import NAMES


def object_to(recipe, **serving):
    return RUNTIME.check_model(recipe.facts, recipe.options, Serving(**serving))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("quantize", [None, "int8_wo", "int4_wo"])
def test_published_models_are_accepted_on_two_gpus(name, quantize):
    recipe = recipe_for(name, tp=2, quantize=quantize)
    assert (object_to(recipe), RUNTIME.check_split(recipe), RUNTIME.check_gpu(recipe, 80)) == (None,) * 3


@pytest.mark.parametrize(
    ("architecture", "cause"),
    [
        ("Llama4ForConditionalGeneration", "does not build Llama4ForConditionalGeneration"),
        ("QWenLMHeadModel", "loads only with Python code from the model's repository"),
        ("Phi3SmallForCausalLM", "loads only with Python code from the model's repository"),
    ],
)
def test_another_architecture_is_refused_with_those_that_work(architecture, cause):
    objection = object_to(recipe_for(facts={"architecture": architecture}))
    assert objection.reason == "UnsupportedArchitecture"
    assert cause in objection.message
    assert "spec.model.uri at one of: LlamaForCausalLM" in objection.message


@pytest.mark.parametrize(
    ("changes", "serving", "words"),
    [
        ({"facts": {"published_quantization": "awq"}}, {}, "published quantized (awq)"),
        ({"dtype": "float32", "quantize": "int8_wo"}, {}, "Set spec.engine.dtype to float16"),
        ({"dtype": "float32"}, {"prefix_cache": True}, "spec.serving.prefixCache needs"),
        ({"dtype": "float32"}, {"chunked_prefill": True}, "spec.serving.chunkedPrefill needs"),
        ({"facts": {"rope_scaling": "longrope"}}, {}, "cannot apply longrope RoPE scaling"),
        ({}, {"extra_args": ["--grpc-port=1"]}, "spec.serving.extraArgs: '--grpc-port' is not allowed"),
        ({"build": ["--enable_fp8"]}, {}, "spec.engine.extraArgs.build: '--enable_fp8' is not allowed"),
        ({"build": ["--max_batch_size", "1"]}, {}, "'--max_batch_size' is not allowed"),
        ({"build": ["--model_cls_file=/tmp/x.py"]}, {}, "'--model_cls_file' is not allowed"),
        ({"build": ["--reduce_fusion=true"]}, {}, "takes one of enable, disable, not 'true'"),
        ({"build": ["--weight_sparsity=1"]}, {}, "--weight_sparsity takes no value"),
        ({"build": ["--multiple_profiles=enable", "--opt_num_tokens=8"]}, {}, "excludes --opt_num_tokens"),
        ({"convert": ["--tp_size=2"]}, {}, "spec.engine.extraArgs.convert: '--tp_size' is not allowed"),
        ({"convert": ["--quant_ckpt_path=/x"]}, {}, "'--quant_ckpt_path' is not allowed"),
        ({"name": "gemma-2-9b", "convert": ["--use_parallel_embedding"]}, {}, "It takes none"),
        ({"convert": ["--moe_ep_size=2"]}, {}, "must divide the model's 0 experts"),
        ({"name": "mixtral-8x7b", "convert": ["--moe_ep_size=3"]}, {}, "must divide the model's 8 experts"),
    ],
)
def test_an_option_that_cannot_work_is_named(changes, serving, words):
    objection = object_to(recipe_for(**changes), **serving)
    assert objection.reason == "UnsupportedOption"
    assert words in objection.message


@pytest.mark.parametrize(
    "changes",
    [{"dtype": "float32"}, {"max_seq_len": 2**18, "facts": {"rope_scaling": "yarn", "max_positions": 2**18}}],
)
def test_float32_and_a_scaled_context_are_accepted(changes):
    assert object_to(recipe_for(**changes)) is None


@pytest.mark.parametrize(
    ("changes", "cause", "sizes"),
    [
        (
            {"name": "qwen2.5-7b", "tp": 8},
            "tensorParallel cannot be 8: the model's 28 attention heads",
            "1, 2, 4",
        ),
        ({"name": "qwen2.5-7b", "tp": 7}, "4 key-value heads", "1, 2, 4"),
        ({"name": "phi-3-mini", "tp": 8, "facts": {"kv_heads": 4}}, "4 key-value heads", "1, 2, 4"),
        ({"name": "gemma-2-9b", "tp": 8, "facts": {"kv_heads": 4}}, "4 key-value heads", "1, 2, 4"),
        ({"tp": 4, "facts": {"intermediate_size": 1002}}, "feed-forward width of 1002", "1, 2"),
        ({"tp": 4, "quantize": "int8_wo", "facts": {"intermediate_size": 29568}}, "7392 wide", "1, 2"),
        (
            {"name": "mixtral-8x7b", "tp": 2, "convert": ["--moe_ep_size=4"]},
            "--moe_ep_size, which is 4",
            "4, 8",
        ),
        (
            {"name": "llama-3.1-70b", "pp": 3},
            "pipelineParallel cannot be 3: the model's 80 layers",
            "1, 2, 4, 5, 8",
        ),
        ({"name": "gemma-2-9b", "pp": 2}, "has no pipeline parallelism", "1"),
        ({"name": "phi-3-mini", "pp": 2}, "has no pipeline parallelism", "1"),
    ],
)
def test_a_bad_split_is_refused_with_the_sizes_that_work(changes, cause, sizes):
    objection = RUNTIME.check_split(recipe_for(**changes))
    assert objection.reason == "InvalidSplit"
    assert cause in objection.message
    assert objection.message.endswith(f"Sizes that work: {sizes}.")


@pytest.mark.parametrize(("name", "facts"), [("starcoder2-3b", {}), ("gemma-2-9b", {"kv_heads": 1})])
def test_ranks_may_outnumber_kv_heads_where_the_converter_copies_them(name, facts):
    assert RUNTIME.check_split(recipe_for(name, tp=8, facts=facts)) is None


def test_a_replica_takes_at_most_eight_gpus():
    assert (
        "is 16, but one replica takes at most 8 GPUs of each node"
        in RUNTIME.check_split(recipe_for(tp=8, pp=2)).message
    )


@pytest.mark.parametrize(
    ("capability", "quantize", "words"),
    [(70, None, "not 7.0"), (75, None, "not 7.5"), (100, "int8_wo", "int8_wo"), (103, "int4_wo", "10.3")],
)
def test_a_gpu_without_the_kernels_is_refused(capability, quantize, words):
    mismatch = RUNTIME.check_gpu(recipe_for(quantize=quantize), capability)
    assert words in mismatch.cause
    assert "spec.gpu.products" in mismatch.advice


@pytest.mark.parametrize("capability", [80, 89, 90, 100, 120])
def test_unquantized_models_run_from_ampere_on(capability):
    assert RUNTIME.check_gpu(recipe_for(), capability) is None


SYMPTOM = "\nAssertion failed: Failed to deserialize cuda engine."


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        ("[E] Error Code 2: OutOfMemory\nEngine building failed, please check", "GpuOutOfMemory"),
        ("Error Code 1: Cuda Runtime (out of memory)" + SYMPTOM, "GpuOutOfMemory"),
        (
            "The engine plan file is not compatible with this version of TensorRT, expecting",
            "EngineIncompatible",
        ),
        (
            "The engine plan file is generated on an incompatible device, expecting compute",
            "EngineIncompatible",
        ),
        (
            "With communicationMode kLEADER, MPI worldSize is expected to be equal to tp*pp*cp",
            "EngineIncompatible",
        ),
        (SYMPTOM, "EngineIncompatible"),
        (
            "The given huggingface model architecture X is not supported in TRT-LLM yet",
            "UnsupportedArchitecture",
        ),
        ("AssertionError: num_attention_heads must be divisible by tp_size", "InvalidSplit"),
        ("RuntimeError: INT8/INT4 quantization is not supported on SM>=100.", "UnsupportedGpu"),
        ("OSError: [Errno 28] No space left on device", "DiskFull"),
        (
            "python3: can't open file '/app/examples/models/core/llama/convert_checkpoint.py'",
            "ProgramMissing",
        ),
        ("Requested amount of GPU memory (1024 bytes) could not be allocated.", None),
        ("Using an engine plan file across different models of devices is not recommended", None),
        ("Prompt length (9000) exceeds maximum input length (8191)", None),
        ("Maximum queue size of 640 has been reached", None),
    ],
)
def test_a_log_is_classified_by_its_cause_and_never_by_a_warning(log, reason):
    assert next((known.reason for known in RUNTIME.signatures if known.fragment in log), None) == reason


def test_all_advice_names_a_field():
    assert [known for known in RUNTIME.signatures if "spec." not in known.advice] == []
