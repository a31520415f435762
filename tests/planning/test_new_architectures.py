"""Models that this release does not know, on the default images and on newer ones."""

import json
from dataclasses import replace

import pytest
import yaml
from click.testing import CliRunner

from llm_operator.api.facts import LayerCache
from llm_operator.cli import main
from llm_operator.models.config import read_facts
from llm_operator.planning.new_architectures import may_be_newer
from llm_operator.planning.placement.options import describe_plan
from llm_operator.planning.planner import make_plan
from tests.support import models
from tests.support.deployments import manifest, plan_for, request_for
from tests.support.model_plans import gpu_node

VLLM, NEWER = "docker.io/vllm/vllm-openai:v0.32.0", "docker.io/vllm/vllm-openai:v0.33.1"
NEWER_PYTORCH = "nvcr.io/nvidia/tensorrt-llm/release:1.4.0rc2"
ALLOWS = {"allowedImages": ["docker.io/vllm/vllm-openai:*"]}
WEIGHTS = models.described("llama-3.1-8b")
IN_VLLM = {"architectures": ["JambaForCausalLM"], "model_type": "jamba"}


def facts_of(changes=None, weights=WEIGHTS):
    return read_facts(models.UNKNOWN | (changes or {}), weights and models.tensors(weights))


def plan(facts, edits=None, platform=None):
    return make_plan(replace(request_for(edits, platform=platform), facts=facts))


def listing(*images):
    return {
        "runtimeImages": [
            {"backend": "vllm" if "vllm" in each else "pytorch", "image": each} for each in images
        ]
    }


@pytest.mark.parametrize("backend", ["auto", "vllm", "pytorch"])
def test_the_default_images_refuse_it_with_the_way_out(backend):
    refusal = plan(facts_of(), {"backend": backend})
    assert refusal.reason == "UnsupportedArchitecture"
    assert "does not load FutureForCausalLM. If an image newer than" in refusal.message
    assert "platform.runtimeImages" in refusal.message


@pytest.mark.parametrize(
    ("edits", "platform", "image"),
    [
        ({"image": NEWER}, ALLOWS, NEWER),
        ({}, listing(VLLM, NEWER), NEWER),
        ({}, listing(VLLM, NEWER_PYTORCH), NEWER_PYTORCH),
    ],
)
def test_a_newer_image_gets_it_and_the_plan_says_so(edits, platform, image):
    found = plan(facts_of(), edits, platform)
    assert found.image == image
    assert found.memory.weights_mib == plan_for({"backend": "vllm"}).memory.weights_mib
    assert "FutureForCausalLM is newer than this operator" in describe_plan(found)
    assert "every layer keeps every token" in describe_plan(found)
    assert (found.estimate, "layers are unknown" in found.no_estimate) == (None, True)


def test_an_image_that_the_platform_does_not_allow_is_no_way_out():
    assert plan(facts_of(), {"image": NEWER}).reason == "ImageNotAllowed"


def test_without_its_headers_it_has_no_size():
    assert "Plan with its safetensors files" in plan(facts_of(weights=None), {"image": NEWER}, ALLOWS).message


@pytest.mark.parametrize(
    ("image", "newer"),
    [
        ("mirror.example:5000/vllm/vllm-openai:v0.32.0", False),
        ("vllm/vllm-openai:v0.32.0-cu129@sha256:" + "1" * 64, False),
        ("vllm/vllm-openai:v0.9.2", False),
        ("vllm/vllm-openai:v0.32.1", True),
        ("vllm/vllm-openai:v1.0", True),
        ("vllm/vllm-openai:nightly", True),
    ],
)
def test_a_tag_tells_whether_an_image_is_newer(image, newer):
    assert may_be_newer(image, "vllm") == newer


def test_a_model_in_vllms_registry_needs_no_newer_image():
    found = plan(facts_of(IN_VLLM))
    assert (found.image, found.caveat.startswith("The model's layers are unknown")) == (VLLM, True)


def test_a_guess_does_not_replace_a_backend_that_lists_the_model():
    refusal = plan(facts_of(IN_VLLM), platform=listing(NEWER_PYTORCH))
    assert "Set spec.backend to vllm" in refusal.message


def test_a_named_backend_that_lacks_the_model_points_at_the_one_that_has_it():
    edits = {"backend": "pytorch"}
    assert plan(facts_of(IN_VLLM), edits).message.endswith("Set spec.backend to vllm.")
    assert plan(facts_of(IN_VLLM), edits, listing(NEWER_PYTORCH)).image == NEWER_PYTORCH


@pytest.mark.parametrize("backend", ["vllm", "pytorch"])
def test_no_image_gets_an_encoder_decoder(backend):
    refusal = plan(read_facts(models.config("t5-small")), {"backend": backend}, listing(NEWER, NEWER_PYTORCH))
    assert "does not load T5ForConditionalGeneration" in refusal.message


def test_a_known_model_has_no_caveat():
    assert plan_for({"backend": "vllm"}).caveat is None


def test_the_cache_ignores_windows_and_allows_for_a_state():
    convolutions = {f"model.layers.{n}.mixer.conv1d.weight": ("BF16", [8192, 1, 4]) for n in range(24)}
    facts = facts_of(
        {"sliding_window": 128, "layer_types": ["sliding_attention"] * 32}, WEIGHTS | convolutions
    )
    assert facts.caches == [
        LayerCache(layers=32, heads=8, values=256),
        LayerCache(layers=24, heads=32, fixed_bytes=256 * 128 * 4, recurrent=True),
    ]


def test_packed_weights_take_their_size_in_the_files():
    packed = {
        name: ("I32", [shape[0] // 8, shape[1]]) if "_proj" in name else (dtype, shape)
        for name, (dtype, shape) in WEIGHTS.items()
    }
    facts = facts_of({"quantization_config": {"quant_method": "gptq", "bits": 4, "sym": True}}, packed)
    assert facts.parameters == models.parameter_count("llama-3.1-8b")
    assert 1 <= plan(facts, {"image": NEWER}, ALLOWS).memory.weights_mib * 2**20 / facts.weight_bytes < 1.05


def test_plan_shows_the_caveat(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(models.UNKNOWN | IN_VLLM))
    models.write_sparse_weights(tmp_path / "model.safetensors", WEIGHTS)
    (nodes := tmp_path / "nodes.yaml").write_text(yaml.safe_dump(gpu_node("NVIDIA-H200", 1)))
    arguments = ["plan", "-f", "-", f"--nodes={nodes}", f"--model-dir={tmp_path}"]
    result = CliRunner().invoke(main, arguments, yaml.safe_dump(manifest()), catch_exceptions=False)
    assert "Caveat The model's layers are unknown" in " ".join(result.output.split())
