"""Quantization in the tensorrt backend: its rules, and the commands that it leads to."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from llm_operator.api.errors import explain
from llm_operator.api.plan import Quantization
from llm_operator.api.serving import Serving
from llm_operator.runtimes.protocol import GpuMismatch
from llm_operator.runtimes.tensorrt import RUNTIME, building
from llm_operator.runtimes.tensorrt.families import CONVERTERS
from llm_operator.runtimes.tensorrt.quantization import calibrate, formats, layers
from tests.runtimes.tensorrt.test_refusals import object_to
from tests.runtimes.tensorrt.test_runtime import commands, extra_arguments, parameters
from tests.standins.nvidia_standin.flags import parser_for
from tests.standins.recipes import WORKSPACE, recipe_for
from tests.support.models import NAMES, tensor_shapes

FIELD = "spec.engine.quantization"
CAPABILITIES = [75, 80, 86, 89, 90, 100, 103, 120]
BEFORE_BLACKWELL = [80, 86, 89, 90]


def published(method, bits=4, group=128, **more):
    facts = {"published_quantization": method, "published_bits": bits, "published_group_size": group}
    return {"facts": facts | more}


def excluding(*patterns, **fields):
    return {"quantize": {"format": "fp8", "exclude_layers": list(patterns)} | fields}


def quantize_command(recipe):
    _, step = RUNTIME.quantize(recipe, WORKSPACE).steps
    return step.command


@pytest.mark.parametrize(
    ("changes", "capabilities"),
    [
        ({"quantize": "fp8"}, [89, 90, 100, 103, 120]),
        ({"quantize": "int8_sq"}, [*BEFORE_BLACKWELL, 120]),
        ({"quantize": "int8_wo"}, [*BEFORE_BLACKWELL, 120]),
        ({"quantize": "int4_wo"}, [*BEFORE_BLACKWELL, 120]),
        ({"quantize": "int4_awq"}, BEFORE_BLACKWELL),
        ({"quantize": "w4a8_awq"}, [89, 90]),
        ({"quantize": "nvfp4"}, [100, 103, 120]),
        ({"quantize": {"kv_cache": "fp8"}}, CAPABILITIES[1:]),
        ({"quantize": {"kv_cache": "int8"}}, [*BEFORE_BLACKWELL, 120]),
        ({"quantize": {"format": "fp8", "kv_cache": "int8"}}, [89, 90, 120]),
        (published("awq"), BEFORE_BLACKWELL),
        (published("gptq", group=64), BEFORE_BLACKWELL),
        (published("fbgemm_fp8", 8, None), [90]),
    ],
)
def test_each_format_runs_on_its_gpus_only(changes, capabilities):
    recipe = recipe_for(**changes)
    assert object_to(recipe) is None
    objections = {capability: RUNTIME.check_gpu(recipe, capability) for capability in CAPABILITIES}
    assert [capability for capability, found in objections.items() if not found] == capabilities
    for found in filter(None, objections.values()):
        assert "spec.gpu.products" in found.advice


def test_fp8_on_an_a100_is_refused_with_the_formats_that_it_has():
    assert RUNTIME.check_gpu(recipe_for(quantize="fp8"), 80) == GpuMismatch(
        "TensorRT-LLM cannot build fp8 for compute capability 8.0",
        f"Set {FIELD}.format to one of int8_sq, "
        "int4_awq, int8_wo, int4_wo, or name an Ada, Hopper or Blackwell GPU in spec.gpu.products.",
    )


@pytest.mark.parametrize(
    ("name", "changes", "sizes"),
    [
        # 11008 = 86 x 128
        ("llama-2-7b", {"quantize": "fp8"}, [1, 2, 4, 8]),
        ("llama-2-7b", {"quantize": "int4_awq"}, [1, 2]),
        ("llama-2-7b", {"quantize": "w4a8_awq"}, [1, 2]),
        ("llama-2-7b", {"quantize": {"format": "int4_awq", "group_size": 64}}, [1, 2, 4]),
        ("llama-2-7b", {"quantize": "int4_wo"}, [1, 2, 4]),
        ("llama-2-7b", {"quantize": "nvfp4"}, [1, 2, 4, 8]),
        ("llama-2-7b", published("awq"), [1, 2]),
        ("llama-2-7b", published("gptq", group=64), [1, 2, 4]),
        ("llama-3.1-8b", {"quantize": "nvfp4", "facts": {"intermediate_size": 96}}, [1, 2]),
        # Its hidden size, 3584, divides less often than its heads and its feed-forward width.
        ("gemma-2-9b", {"quantize": "int4_awq"}, [1, 2, 4]),
        ("llama-3.1-8b", {"quantize": "fp8", "facts": {"kv_heads": 2}}, [1, 2, 4, 8]),
        ("llama-3.1-8b", {"quantize": "int8_sq", "facts": {"kv_heads": 2}}, [1, 2]),
        ("llama-3.1-8b", published("awq", kv_heads=2), [1, 2]),
        # Its experts are 768 wide.
        ("qwen3-30b-a3b", {"quantize": "int8_wo"}, [1, 2, 4]),
        ("qwen3-30b-a3b", {"quantize": "int8_wo", "convert": ["--moe_ep_size=2"]}, [2, 4, 8]),
    ],
)
def test_a_split_keeps_groups_whole(name, changes, sizes):
    working = [size for size in range(1, 9) if not RUNTIME.check_split(recipe_for(name, size, **changes))]
    assert working == sizes


@pytest.mark.parametrize(("name", "offered"), [("int4_awq", True), ("w4a8_awq", False)])
def test_a_smaller_group_is_offered_only_where_it_helps(name, offered):
    message = RUNTIME.check_split(recipe_for("llama-2-7b", 4, quantize=name)).message
    assert f"2752 wide, and {name} needs a multiple of 128" in message
    assert ("groupSize may be 64" in message) == offered


def test_excluded_layers_rule_out_pipeline_stages():
    assert RUNTIME.check_split(recipe_for(pp=2, quantize="fp8")) is None
    assert "one stage" in RUNTIME.check_split(recipe_for(pp=2, **excluding("model.layers.0"))).message


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"name": "qwen1.5-moe-a2.7b", "quantize": "fp8"}, "has no fp8. Use one of int8_wo, int4_wo."),
        ({"name": "mixtral-8x7b", "quantize": "int4_awq"}, "has no int4_awq. Use one of fp8, int8_wo"),
        ({"facts": {"architecture": "PhiForCausalLM"}, "quantize": {"kv_cache": "fp8"}}, f"{FIELD}.kvCache"),
        ({"quantize": {"format": "w4a8_awq", "group_size": 64}}, "kernels only for 128"),
        ({"quantize": {"format": "int8_wo", "calibration": {"samples": 8}}}, "nothing is calibrated"),
        ({"calibrate": ["--seed=1"]}, "extraArgs.quantize would have no effect"),
        ({"quantize": "fp8", "convert": ["--use_parallel_embedding"]}, "convert would have no effect"),
        ({"name": "gpt2", "quantize": "fp8", "calibrate": ["--calib_max_seq_length=2048"]}, "1024 positions"),
        ({"quantize": "fp8", "dtype": "float32"}, "computes in 16 bits"),
        (excluding("model.layers.0", format="int8_wo"), "only with a calibrated format"),
        (excluding("model.layers.0", format=None, kv_cache="fp8"), "only with a calibrated format"),
        (excluding("model.layers.32"), "run from model.layers.0.self_attn.q_proj to model.layers.31.mlp"),
        (excluding("transformer.layers.0.*"), "matches no linear layer"),
        (excluding("*.q_proj"), "fuses model.layers.0.self_attn.q_proj with model.layers.0.self_attn.k_proj"),
        ({"name": "mixtral-8x7b"} | excluding("*.experts.0"), "Name both or neither"),
        ({"name": "mixtral-8x7b"} | excluding("*.experts.0", "*.experts.7"), "Name both or neither"),
        ({"name": "mixtral-8x7b"} | excluding("*.experts.3"), "Name both or neither"),
        ({"facts": {"layers": 2**31 - 1}} | excluding("model.layers.0"), "more than 16384 blocks"),
        (excluding("model"), "no layer to quantize"),
        (published("fp8", 8, None), "reads only awq, gptq, fbgemm_fp8. Point spec.model.uri at the unq"),
        (published("compressed-tensors", None, None), "published quantized (compressed-tensors)"),
        (published("gptq", bits=8), "with 8 bits and groups of 128"),
        (published("gptq", group=32), "groups of 32, but the kernels take 4 bits in groups of 64 or 128"),
        (published("gptq", group=None), "no groups"),
        ({"name": "gemma-2-9b"} | published("awq"), "read only for LlamaForCausalLM"),
        ({"quantize": {"kv_cache": "fp8"}} | published("awq"), "cannot be quantized again"),
    ],
)
def test_what_would_fail_or_do_nothing_is_refused(changes, words):
    objection = object_to(recipe_for(**changes))
    assert objection.reason == "UnsupportedOption"
    assert words in objection.message


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"format": "int8_awq"}, "use int4_awq or w4a8_awq for AWQ, or int8_sq or int8_wo"),
        ({"format": "int4_awq", "groupSize": 32}, "use 64 or 128"),
    ],
)
def test_a_popular_value_that_does_not_exist_gets_the_real_one(fields, advice):
    with pytest.raises(ValidationError) as error:
        Quantization.model_validate(fields)
    assert advice in explain(error.value, Quantization)[0]


@pytest.mark.parametrize("program", ["convert", "calibrate", "build"])
@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--enable_fp8"], f"Set {FIELD}.format to fp8."),
        (["--fp8_kv_cache"], f"Set {FIELD}.kvCache to fp8."),
        (["--qformat", "int8_awq"], "int4_awq, w4a8_awq"),
        (["--qformat int8_awq"], "int4_awq, w4a8_awq"),
        (["--awq_block_size=32"], f"Set {FIELD}.groupSize to 64 or 128."),
        (["--max_output_len=512"], "Set spec.engine.maxSeqLen"),
        (["--paged_kv_cache"], "always paged"),
    ],
)
def test_a_popular_flag_gets_the_field_that_does_its_job(program, arguments, advice):
    assert advice in object_to(recipe_for(**{program: arguments})).message


@pytest.mark.parametrize("name", NAMES)
def test_the_layer_names_are_those_of_the_models_weights(name):
    matrices = [tensor for tensor, shape in tensor_shapes(name).items() if len(shape) == 2]
    in_blocks = {tensor.removesuffix(".weight") for tensor in matrices if tensor.count(".") > 2}
    known = {layer for group in layers.groups(recipe_for(name).facts) for layer in group}
    routers = {layer for layer in in_blocks if layer.endswith(".gate")}
    assert {layer.removeprefix("transformer.") for layer in known} == in_blocks - routers


def test_a_module_stands_for_its_layers_and_not_for_longer_numbers():
    matches = layers.matcher(["model.layers.1"])
    assert (matches("model.layers.1.mlp.up_proj"), matches("model.layers.10.mlp.up_proj")) == (True, False)


def test_quantize_py_takes_the_converters_place():
    fields = {"format": "int4_awq", "group_size": 64, "calibration": {"samples": 16}}
    recipe = recipe_for(tp=2, pp=4, quantize=fields, calibrate=["--seed=7"])
    assert " ".join(quantize_command(recipe)) == (
        "python3 /app/examples/quantization/quantize.py --model_dir /tmp/work/model "
        "--output_dir /tmp/work/quantized --dtype bfloat16 --qformat int4_awq --tp_size 2 --pp_size 4 "
        "--calib_dataset /tmp/work/packed --calib_size 16 --awq_block_size 64 --seed=7"
    )
    (build,) = commands(recipe)
    assert build.startswith("trtllm-build --checkpoint_dir /tmp/work/quantized ")


@pytest.mark.parametrize(
    ("changes", "paged"),
    [
        ({"quantize": "int4_awq"}, True),
        ({"quantize": {"format": "fp8", "kv_cache": "fp8"}}, True),
        ({"quantize": {"format": "w4a8_awq", "kv_cache": "fp8"}}, True),
        ({"quantize": {"format": "nvfp4", "kv_cache": "fp8"}}, True),
        (excluding("*.mlp", kv_cache="fp8"), True),
        (excluding("model.layers.0", kv_cache="fp8"), False),
        ({"quantize": {"format": "int4_awq", "kv_cache": "fp8"}}, False),
        ({"quantize": {"kv_cache": "fp8"}}, False),
        ({"quantize": {"format": "int8_sq", "kv_cache": "int8"}}, False),
    ],
)
def test_a_cache_without_paged_attention_does_without_what_needs_it(changes, paged):
    recipe = recipe_for(**changes)
    assert ("--use_paged_context_fmha enable" in commands(recipe)[0]) == paged
    found = parameters(recipe)
    assert found["enable_kv_cache_reuse"] == found["enable_chunked_context"] == str(paged).lower()
    assert object_to(recipe) is None
    assert (object_to(recipe, prefix_cache=True) is None) == paged


@st.composite
def calibrated(draw):
    name = draw(st.sampled_from(NAMES))
    facts = recipe_for(name).facts
    weights = draw(st.sampled_from([*formats.formats_of(facts.architecture), None]))
    scaled = weights not in (None, *formats.WEIGHT_ONLY)
    fields = {
        "format": weights,
        "kv_cache": draw(st.sampled_from(["fp8", "int8", None] if scaled else ["fp8", "int8"])),
        "group_size": draw(st.sampled_from([None, 64, 128] if weights == "int4_awq" else [None])),
        "calibration": draw(st.none() | st.fixed_dictionaries({"samples": st.integers(1, 8192)})),
        "exclude_layers": draw(st.sampled_from([[], ["*.1", "lm_head"]] if scaled else [[]])),
    }
    recipe = recipe_for(
        name,
        draw(st.sampled_from([1, 2, 4])),
        draw(st.sampled_from([1, 1, 2])),
        quantize=fields,
        dtype=draw(st.sampled_from(["float16", "bfloat16"])),
        calibrate=draw(
            extra_arguments({flag: calibrate.EXTRA_FLAGS[flag] for flag in ("--seed", "--batch_size")})
        ),
        build=draw(extra_arguments(building.EXTRA_FLAGS)),
    )
    assume(not (RUNTIME.check_model(facts, recipe.options, Serving()) or RUNTIME.check_split(recipe)))
    return recipe


@pytest.fixture(scope="module")
def parsers():
    families = {f"convert_{converter.family}" for converter in CONVERTERS.values()}
    return {name: parser_for(name) for name in ("quantize", "trtllm-build", *families)}


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(calibrated())
def test_every_calibrated_command_passes_the_real_programs_flag_tables(parsers, recipe):
    asked, command = recipe.options.quantization, quantize_command(recipe)
    start = command.index(calibrate.QUANTIZE)
    assert [word.removeprefix("--exclude=") for word in command[2:start]] == asked.exclude_layers
    given = parsers["quantize"].parse_args(command[start + 1 :])
    assert (given.qformat, given.kv_cache_dtype) == (asked.format or "full_prec", asked.kv_cache)
    assert (given.tp_size, given.pp_size) == (recipe.tensor_parallel, recipe.pipeline_parallel)
    assert given.awq_block_size == (asked.group_size or 128)
    assert given.calib_size == (asked.calibration.samples if asked.calibration else 512)
    (build,) = RUNTIME.build(recipe, WORKSPACE).steps
    assert parsers["trtllm-build"].parse_args(build.command[1:]).checkpoint_dir == given.output_dir


def test_every_flag_allowed_for_quantize_py_is_a_real_one(parsers):
    given = vars(parsers["quantize"].parse_args([f"{flag}=3" for flag in calibrate.EXTRA_FLAGS]))
    assert {given[flag.removeprefix("--")] for flag in calibrate.EXTRA_FLAGS} == {3}


@pytest.mark.parametrize(
    ("method", "architecture"),
    [(method, name) for method, each in formats.PUBLISHED.items() for name in each.architectures],
)
def test_published_weights_are_converted_with_no_flag_and_no_calibration(parsers, method, architecture):
    recipe = recipe_for(**published(method, architecture=architecture))
    convert, _ = RUNTIME.build(recipe, WORKSPACE).steps
    given = parsers[f"convert_{CONVERTERS[architecture].family}"].parse_args(convert.command[2:])
    assert not given.use_weight_only
    assert not RUNTIME.calibrates(recipe.facts, recipe.options)
