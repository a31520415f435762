"""A different key would orphan what users have built, so the hashed text is spelled out."""

import hashlib

import pytest

from llm_operator.api.facts import Amendments, InspectedModel
from llm_operator.api.plan import Plan
from llm_operator.api.sources import Source
from llm_operator.models.config import read_facts
from llm_operator.planning.store_keys import checkpoint_key, engine_key, weights_key
from tests.support.deployments import plan_for
from tests.support.models import config

SOURCE = Source(uri="hf://org/model")
IMAGE = {"image": "nvcr.io/nvidia/tritonserver:26.07-trtllm-python-py3"}
FP8 = {"engine.quantization.format": "fp8"}
AWQ = {
    "engine.quantization": {
        "format": "int4_awq",
        "kvCache": "fp8",
        "groupSize": 64,
        "excludeLayers": ["model.layers.1.*", "model.layers.0.*"],
        "calibration": {"uri": "pvc://data/legal.jsonl", "samples": 128},
    },
    "gpu.partition": "Whole",
}


def model(content="abc", calibration=None):
    """Unchecked, so that the digests can be short."""
    facts = read_facts(config("llama-3.1-8b"))
    return InspectedModel.model_construct(content=content, facts=facts, calibration=calibration)


def stored_plan(edits):
    """As release 0.1.0 made it."""
    plan = plan_for(IMAGE | edits | {"engine.maxSeqLen": 8192, "engine.maxBatchSize": 64}).to_json()
    plan["engine"] = {key: value for key, value in plan["engine"].items() if not key.startswith("build")}
    return Plan.from_json(plan)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_the_engine_key_never_changes():
    assert engine_key(SOURCE, model(), stored_plan({})) == sha256(
        '{"backend":"tensorrt","content":"abc","dtype":"bfloat16","gpuProduct":"NVIDIA-H100-80GB-HBM3",'
        '"image":"nvidia/tritonserver:26.07-trtllm-python-py3","maxBatchSize":64,"maxBeamWidth":1,'
        '"maxNumTokens":8192,"maxSeqLen":8192,"migProfile":"3g.40gb","model":"hf://org/model",'
        '"pipelineParallel":1,"tensorParallel":1,"version":1}'
    )


def test_the_key_of_a_quantized_engine_never_changes():
    assert engine_key(SOURCE, model(calibration="def"), stored_plan(AWQ)) == sha256(
        '{"backend":"tensorrt","calibration":"def","calibrationSamples":128,"content":"abc",'
        '"dtype":"bfloat16","excludeLayers":["model.layers.0.*","model.layers.1.*"],'
        '"gpuProduct":"NVIDIA-H100-80GB-HBM3","groupSize":64,'
        '"image":"nvidia/tritonserver:26.07-trtllm-python-py3","kvCache":"fp8","maxBatchSize":64,'
        '"maxBeamWidth":1,"maxNumTokens":8192,"maxSeqLen":8192,"model":"hf://org/model",'
        '"pipelineParallel":1,"quantization":"int4_awq","tensorParallel":1,"version":1}'
    )


def test_the_checkpoint_key_never_changes():
    assert checkpoint_key(SOURCE, model(calibration="def"), stored_plan(AWQ)) == sha256(
        '{"backend":"tensorrt","calibration":"def","calibrationSamples":128,"content":"abc",'
        '"dtype":"bfloat16","excludeLayers":["model.layers.0.*","model.layers.1.*"],"groupSize":64,'
        '"image":"nvidia/tritonserver:26.07-trtllm-python-py3","kvCache":"fp8","model":"hf://org/model",'
        '"pipelineParallel":1,"quantization":"int4_awq","tensorParallel":1,"version":1}'
    )


def test_the_key_of_a_tuned_engine_from_amended_files_never_changes():
    plan = plan_for(IMAGE | FP8 | {"gpu.tensorParallel": 2})
    plan = plan.replace(engine=plan.engine.replace(amendments=Amendments(rope="12")))
    assert engine_key(SOURCE, model(calibration="def"), plan) == sha256(
        '{"amendments":{"rope":"12"},"backend":"tensorrt",'
        '"buildFlags":["multiple_profiles","reduce_fusion","user_buffer"],"buildVersion":2,'
        '"calibration":"def","content":"abc","dtype":"bfloat16","gpuProduct":"NVIDIA-H100-80GB-HBM3",'
        '"image":"nvidia/tritonserver:26.07-trtllm-python-py3","maxBatchSize":256,"maxBeamWidth":1,'
        '"maxNumTokens":8192,"maxSeqLen":32768,"model":"hf://org/model",'
        '"pipelineParallel":1,"quantization":"fp8","tensorParallel":2,"version":1}'
    )


def test_weights_get_a_new_key_only_with_amendments():
    assert weights_key(SOURCE, "abc") == sha256('{"content":"abc","model":"hf://org/model","version":1}')
    assert weights_key(SOURCE, "abc", Amendments(rope="12")) != weights_key(SOURCE, "abc")


def test_a_checkpoint_calibrated_on_padding_serves_no_fresh_plan():
    assert checkpoint_key(SOURCE, model(), plan_for(FP8)) != checkpoint_key(SOURCE, model(), stored_plan(FP8))


@pytest.mark.parametrize(
    ("name", "backend", "version"),
    [("mbart-large-50", "tensorrt", 2), ("mbart-large-50", "cpu", 1), ("t5-small", "tensorrt", 1)],
)
def test_only_builds_that_changed_get_a_new_version(name, backend, version):
    assert plan_for({"backend": backend}, name).engine.build_version == version


def test_a_mirror_of_the_image_shares_the_engine_and_other_content_does_not():
    plan = plan_for()
    mirrored = plan.replace(image=plan.image.replace("nvcr.io", "mirror.example:5000"))
    assert engine_key(SOURCE, model(), mirrored) == engine_key(SOURCE, model(), plan)
    assert engine_key(SOURCE, model("other"), plan) != engine_key(SOURCE, model(), plan)


@pytest.mark.parametrize(
    "edit", [{"engine.maxSeqLen": 4096}, {"engine.maxBatchSize": 8}, {"gpu.partition": "Whole"}]
)
def test_a_new_engine_of_the_same_weights_needs_no_new_calibration(edit):
    before, after = plan_for(FP8), plan_for(FP8 | edit)
    assert engine_key(SOURCE, model(), before) != engine_key(SOURCE, model(), after)
    assert checkpoint_key(SOURCE, model(), before) == checkpoint_key(SOURCE, model(), after)


def test_other_calibration_text_makes_a_new_checkpoint():
    plan = plan_for(FP8)
    assert checkpoint_key(SOURCE, model(calibration="def"), plan) != checkpoint_key(SOURCE, model(), plan)
