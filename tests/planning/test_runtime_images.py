"""The allow-list of images, and of flags."""

import pytest

from llm_operator.api.plan import Plan
from llm_operator.manifests.pods.containers import mirrored
from llm_operator.planning.planner import make_plan
from llm_operator.planning.runtime_images import matches
from tests.support.deployments import plan_for, request_for

NVIDIA = "nvcr.io/nvidia/tritonserver:*-trtllm-python-py3"
DIGEST = "sha256:" + "a" * 64
BACKENDS = ("tensorrt", "pytorch", "vllm", "cpu")


@pytest.mark.parametrize(
    ("pattern", "image", "allowed"),
    [
        (NVIDIA, "nvcr.io/nvidia/tritonserver:26.06-trtllm-python-py3", True),
        (NVIDIA, "nvcr.io/nvidia/tritonserver:26.06-py3", False),
        (NVIDIA, f"nvcr.io/nvidia/tritonserver:26.06-trtllm-python-py3@{DIGEST}", False),
        (NVIDIA, "example.com/nvcr.io/nvidia/tritonserver:26.06-trtllm-python-py3", False),
        ("example.com/ai/*", f"example.com/ai/team/triton:1@{DIGEST}", True),
        ("example.com/ai/*", "example.com/aim/triton:1", False),
        ("example.com/ai/triton:*", f"example.com/ai/triton:1@{DIGEST}", True),
        ("example.com/ai/triton*", "example.com/ai/triton-cpu:1", True),
        ("example.com/ai/triton*", "example.com/ai/triton/other:1", False),
        ("*.example.com/triton:1", "eu.example.com/triton:1", True),
        ("*.example.com/triton:1", "example.org/eu.example.com/triton:1", False),
        # Here the tag would be a registry's port.
        ("triton:*", "triton:5000/other", False),
        (f"example.com/triton@{DIGEST}", f"example.com/triton@{DIGEST}", True),
        ("*", "example.com/any/thing:1", True),
    ],
)
def test_a_wildcard_stays_within_its_part_of_the_name(pattern, image, allowed):
    assert matches(image, pattern) == allowed


@pytest.mark.parametrize("backend", ["auto", *BACKENDS])
def test_every_backend_takes_an_image_only_from_the_list(backend):
    edits = {"backend": backend, "image": "example.com/mine:1"}
    assert plan_for(edits).reason == "ImageNotAllowed"
    assert (
        make_plan(request_for(edits, platform={"allowedImages": ["example.com/*"]})).image == edits["image"]
    )


def test_an_earlier_plan_cannot_bring_in_an_image():
    plan = plan_for()
    assert make_plan(request_for(previous=plan.replace(image="example.com/mine:1"))).image == plan.image


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "field", ["serving.extraArgs", *(f"engine.extraArgs.{step}" for step in ("convert", "quantize", "build"))]
)
def test_no_backend_takes_a_flag_that_names_a_path_or_a_gpu(backend, field):
    edits = {"backend": backend}
    if backend == "tensorrt" and field.endswith("quantize"):
        edits["engine.quantization.format"] = "fp8"
    assert isinstance(plan_for(edits), Plan)
    for arguments in (
        ["--model-repository=/store"],
        ["--output_dir", "/store"],
        ["--output", "/store"],
        ["--device=cuda:1"],
        ["@/store/flags"],
        ["--log-verbose", "--log-file=/store/a"],
        ["--log_level=info --output_dir=/store"],
    ):
        refusal = plan_for(edits | {field: arguments})
        assert refusal.reason == "UnsupportedOption"
        assert "extraArgs" in refusal.message


TRITON = {
    "pytorch": "nvcr.io/nvidia/tritonserver:26.07-trtllm-python-py3",
    "vllm": "mirror.example:5000/nvidia/tritonserver:26.01-vllm-python-py3",
}
OWN = {"pytorch": "nvcr.io/nvidia/tensorrt-llm/release:1.3.0", "vllm": "docker.io/vllm/vllm-openai:v0.32.0"}


@pytest.mark.parametrize("backend", OWN)
def test_a_triton_image_is_refused_with_the_image_to_use(backend):
    assert make_plan(request_for({"backend": backend})).image == OWN[backend]
    entries = [{"backend": backend, "image": image} for image in (TRITON[backend], OWN[backend])]
    refusals = {
        "spec.image": make_plan(request_for({"backend": backend, "image": TRITON[backend]})),
        "runtimeImages": make_plan(
            request_for({"backend": backend}, platform={"runtimeImages": entries[:1]})
        ),
    }
    for field, refusal in refusals.items():
        assert refusal.reason == "UnsupportedImage"
        assert all(part in refusal.message for part in (field, TRITON[backend], OWN[backend]))
    both = make_plan(request_for({"backend": backend}, platform={"runtimeImages": entries}))
    assert both.image == OWN[backend]


@pytest.mark.parametrize("backend", OWN)
def test_auto_gives_the_same_refusal_where_no_other_backend_has_the_model(backend):
    refusal = make_plan(request_for({"image": TRITON[backend]}, "llama-4-scout"))
    assert (refusal.reason, OWN[backend] in refusal.message) == ("UnsupportedImage", True)


def test_a_newer_tag_needs_the_allowlist_and_then_finds_its_backend():
    newer = {"image": "docker.io/vllm/vllm-openai:v0.33.0"}
    assert make_plan(request_for(newer)).reason == "ImageNotAllowed"
    platform = {"allowedImages": ["docker.io/vllm/vllm-openai:v0.33.*"]}
    assert make_plan(request_for(newer, platform=platform)).backend == "vllm"


def test_a_mirror_serves_the_images_of_both_registries():
    mirrors = [mirrored(image, "mirror.example/ai") for image in OWN.values()]
    assert mirrors == [
        "mirror.example/ai/nvidia/tensorrt-llm/release:1.3.0",
        "mirror.example/ai/vllm/vllm-openai:v0.32.0",
    ]
