"""What a fresh plan does with the room that its GPUs have left."""

from dataclasses import replace

import pytest

from llm_operator.api.facts import Amendments
from llm_operator.planning.planner import make_plan, recipe_of
from llm_operator.planning.store_keys import misreads_model
from llm_operator.planning.suggestions import suggestions
from llm_operator.runtimes.tensorrt import RUNTIME
from tests.standins.nvidia_standin.flags import parser_for
from tests.standins.recipes import WORKSPACE
from tests.support.deployments import FLEET, manifest, plan_for, request_for
from tests.support.fleets import A100, L4, L40S, mig_mixed, whole
from tests.support.models import NAMES
from tests.support.world import World

LINKED = [whole("a", group=8)]
SMALLEST = {"engine.maxSeqLen": 8192, "engine.maxBatchSize": 64}
UNTUNED = {"engine.extraArgs.build": ["--multiple_profiles=disable", "--reduce_fusion=disable"]}
TP2, FP8 = {"gpu.tensorParallel": 2}, {"engine.quantization.format": "fp8"}
ALL = ["multiple_profiles", "reduce_fusion", "user_buffer"]


@pytest.mark.parametrize(
    ("edits", "model", "nodes", "limits"),
    [
        ({}, "llama-3.1-8b", LINKED, (32768, 256)),
        ({"backend": "vllm"}, "llama-3.1-8b", LINKED, (32768, 256)),
        ({}, "codellama-34b", [whole("a", group=8)], (16384, 128)),
        ({}, "gpt2", LINKED, (1024, 256)),
        ({}, "llama-3.1-8b", [whole("a", L4, 1)], (16384, 64)),
        ({"engine.maxSeqLen": 2048}, "llama-3.1-8b", LINKED, (2048, 256)),
        ({"engine.maxBatchSize": 8}, "llama-3.1-8b", LINKED, (32768, 8)),
        ({"backend": "vllm", "serving.chunkedPrefill": False}, "llama-3.1-8b", LINKED, (8192, 256)),
        ({"backend": "cpu"}, "llama-3.1-8b", LINKED, (8192, 8)),
    ],
)
def test_limits_that_are_left_out_grow_into_the_room(edits, model, nodes, limits):
    engine = plan_for(edits, model, nodes).engine
    assert (engine.max_seq_len, engine.max_batch_size) == limits


@pytest.mark.parametrize(
    "nodes", [FLEET, [mig_mixed("a"), whole("b", L4), whole("c", L40S), whole("d", A100)]]
)
@pytest.mark.parametrize("model", NAMES)
def test_a_default_never_causes_a_larger_gpu(model, nodes):
    request = request_for({}, model, nodes)
    length = {"engine.maxSeqLen": min(8192, request.facts.max_positions)}
    assert make_plan(request).gpu == plan_for(SMALLEST | length | UNTUNED, model, nodes).gpu


def build_flags(edits, model="llama-3.1-8b", nodes=LINKED):
    request = request_for(edits, model, nodes)
    command = RUNTIME.build(recipe_of(request.facts, make_plan(request)), WORKSPACE).steps[-1].command
    given = vars(parser_for("trtllm-build").parse_args(command[1:]))
    return [flag for flag in ALL if given[flag] == "enable"]


@pytest.mark.parametrize(
    ("edits", "flags"),
    [
        ({}, ALL[:1]),
        (FP8, ALL[:1]),
        (TP2, ALL[:2]),
        (TP2 | FP8, ALL),
        (TP2 | FP8 | {"gpu.nvlink": "Ignored"}, ALL[:2]),
        (TP2 | FP8 | {"engine.lora": {}}, ALL[:2]),
        (TP2 | FP8 | {"engine.quantization.excludeLayers": ["model.layers.0.*"]}, ALL[:2]),
        (TP2 | {"engine.quantization.format": "int4_awq"}, ALL[:1]),
        (TP2 | FP8 | {"engine.extraArgs.build": ["--user_buffer=disable"]}, ALL[:2]),
        (TP2 | FP8 | UNTUNED, []),
        (TP2 | {"engine.extraArgs.build": ["--opt_num_tokens=512"]}, ALL[1:2]),
        # trtllm-build makes a malformed profile of so few tokens.
        ({"engine.maxSeqLen": 64, "engine.maxBatchSize": 1}, []),
    ],
    ids=str,
)
def test_the_tuning_guides_flags_are_taken_where_they_apply(edits, flags):
    assert build_flags(edits) == flags


@pytest.mark.parametrize(
    ("model", "flags"), [("mistral-7b", ALL[:1]), ("qwen2.5-7b", ALL[:1]), ("t5-small", [])]
)
def test_only_llama_fuses_its_all_reduce(model, flags):
    assert build_flags(TP2, model) == flags


def test_the_flags_memory_is_counted():
    tuned, plain = (plan_for(TP2 | FP8 | SMALLEST | edits, nodes=LINKED).memory for edits in ({}, UNTUNED))
    # Five further profiles, and three buffers of 8,192 x 4,096 x 2 bytes.
    assert tuned.runtime_mib - plain.runtime_mib == 5 * 64 + 3 * 64


def test_a_previous_plan_keeps_its_engine_on_the_same_gpus_only():
    old = plan_for(SMALLEST | UNTUNED, nodes=LINKED)
    old = old.replace(engine=old.engine.replace(extra_args=request_for().spec.engine.extra_args))
    assert make_plan(request_for(nodes=LINKED, previous=old)).engine == old.engine
    assert make_plan(request_for(nodes=[whole("a", A100)], previous=old)).engine.max_seq_len == 32768


def test_user_buffers_are_not_kept_on_gpus_without_nvlink():
    old = plan_for(TP2 | FP8, nodes=LINKED)
    moved = make_plan(request_for(TP2 | FP8, nodes=[whole("a", group=1)], previous=old))
    assert (old.engine.build_flags, moved.engine.build_flags) == (ALL, ALL[:2])


@pytest.mark.parametrize(("edits", "target"), [({}, "48"), ({"engine.maxBatchSize": 256}, "192")])
def test_the_default_autoscaling_target_does_not_grow_with_the_default_batch(edits, target):
    world = World()
    world.serve(manifest(edits | {"autoscaling.maxReplicas": 4, "gpu.partition": "Whole"})["spec"])
    assert world.status()["plan"]["concurrency"] == 256
    for lost in ("HorizontalPodAutoscaler", "ControllerRevision"):
        world.delete(world.all(lost)[0])
        world.settle()
        (metric,) = world.all("HorizontalPodAutoscaler")[0]["spec"]["metrics"]
        assert metric["pods"]["target"]["averageValue"] == target


def published(request, **facts):
    return replace(request, facts=request.facts.replace(**facts))


MODELOPT = {"published_quantization": "modelopt", "published_format": "fp8", "published_bits": 8}


@pytest.mark.parametrize(("backend", "cache"), [("pytorch", "fp8"), ("vllm", "fp8")])
def test_a_published_fp8_cache_is_planned_where_the_server_takes_it_unasked(backend, cache):
    request = published(request_for({"backend": backend}, nodes=LINKED), **MODELOPT, published_kv_cache="fp8")
    quantization = make_plan(request).engine.quantization
    assert (quantization and quantization.kv_cache) == cache


@pytest.mark.parametrize(("edits", "length"), [({}, 4096), ({"objective.inputTokens": 5000}, 8192)])
def test_a_default_counts_on_rope_scaling_only_for_an_objective(edits, length):
    request = request_for(edits | {"backend": "vllm"}, nodes=LINKED)
    scaled = published(request, rope_scaling="yarn", declared_positions=4096, max_positions=16384)
    assert make_plan(scaled).engine.max_seq_len == length


@pytest.mark.parametrize(
    ("edits", "facts", "nodes", "fields"),
    [
        (FP8, {}, LINKED, ["spec.engine.quantization.kvCache: fp8"]),
        (FP8 | {"engine.quantization.kvCache": "fp8"}, {}, LINKED, []),
        ({}, {}, LINKED, ["{format: fp8, kvCache: fp8}"]),
        ({}, {}, [whole("a", A100)], []),
        (
            {"backend": "vllm", "serving.cudaGraphs": False},
            MODELOPT,
            LINKED,
            ["quantization.kvCache: fp8", "cudaGraphs: true"],
        ),
        ({"backend": "vllm"}, {}, LINKED, []),
        ({"backend": "cpu"}, {}, LINKED, []),
    ],
)
def test_a_large_gain_is_suggested_only_where_it_can_be_had(edits, facts, nodes, fields):
    request = published(request_for(edits, nodes=nodes), **facts)
    found = list(suggestions(request, make_plan(request)))
    assert all(field in text for field, text in zip(fields, found, strict=True))


def test_a_previous_plan_is_not_given_up_for_another_releases_estimate():
    old = plan_for({"objective.concurrency": 8}, nodes=LINKED)
    slower = {"objective.ttftMs": 0.9 * old.estimate.ttft_ms}
    assert plan_for(slower, nodes=LINKED).gpu != old.gpu
    assert make_plan(request_for(slower, nodes=LINKED, previous=old)) == old


@pytest.mark.parametrize("tokens", [900, 950, 2100, 2200])
def test_a_small_edit_to_the_objective_keeps_the_engine(tokens):
    engine = plan_for({"objective.inputTokens": tokens, "gpu.partition": "MIG"}).engine
    assert engine == plan_for().engine


@pytest.mark.parametrize(
    ("backend", "part", "facts", "misread"),
    [
        ("tensorrt", "rope", {}, True),
        ("cpu", "rope", {}, False),
        ("tensorrt", "rope_layout", {}, False),
        ("vllm", "rope_layout", {}, False),
        ("tensorrt", "quantization", {}, False),
        ("pytorch", "quantization", MODELOPT, True),
    ],
)
def test_an_engine_is_replaced_only_for_what_its_image_misreads(backend, part, facts, misread):
    request = request_for({"backend": backend})
    found = request.facts.replace(amendments=Amendments(**{part: "12"}), **facts)
    assert misreads_model(make_plan(request), found) == misread
