"""`plan` with adapters, buckets, other backends and several nodes."""

import json

import pytest
import yaml

from tests.cli.samples import text_of
from tests.support.fleets import T4, whole
from tests.support.models import config

LEGAL, MEDICAL = ({"name": name, "uri": f"hf://org/{name}"} for name in ("legal", "medical"))


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ({}, {"adapters": [LEGAL]}, "Rebuild"),
        ({"engine.lora": {}}, {"engine.lora": {}, "adapters": [LEGAL]}, "Restart"),
        ({"backend": "cpu"}, {"backend": "cpu", "adapters": [LEGAL]}, "Restart"),
        ({"adapters": [LEGAL]}, {"adapters": [LEGAL, MEDICAL]}, "Restart"),
        ({"adapters": [LEGAL]}, {"adapters": [LEGAL | {"uri": "s3://adapters/legal"}]}, "Restart"),
        ({"adapters": [LEGAL]}, {"adapters": [LEGAL | {"revision": "v2"}]}, "Restart"),
        ({"adapters": [LEGAL]}, {"adapters": [LEGAL], "engine.lora.maxRank": 128}, "Rebuild"),
        ({"adapters": [LEGAL]}, {"adapters": [LEGAL]}, "None"),
        ({}, {"store.uri": "s3://engines/llm"}, "Rebuild"),
    ],
)
def test_what_an_edit_of_adapters_or_the_store_leads_to(plan, tmp_path, old, new, change):
    (tmp_path / "old.yaml").write_text(text_of(old))
    (verdict,) = json.loads(plan("--against=old.yaml", "-o", "json", text=text_of(new)).stdout)
    assert verdict["change"] == change


def test_the_objects_for_a_bucket_store_have_no_claim_and_a_job_for_each_adapter(plan):
    text = text_of({"backend": "vllm", "store.uri": "s3://engines/llm", "adapters": [LEGAL, MEDICAL]})
    objects = list(yaml.safe_load_all(plan("-o", "yaml", text=text).stdout))
    jobs = [each["metadata"] for each in objects if each["kind"] == "Job"]
    steps = [job["labels"]["app.kubernetes.io/component"] for job in jobs]
    assert steps == ["inspect", "adapter", "adapter", "fetch"]
    assert len({job["name"] for job in jobs}) == len(jobs)
    assert "PersistentVolumeClaim" not in {each["kind"] for each in objects}


def test_a_model_in_a_bucket_needs_its_config_in_a_folder(run):
    result = run("plan", "-f", "-", stdin=text_of({"model.uri": "s3://models/llama"}))
    assert result.exit_code == 2
    assert "is in a bucket" in result.stderr
    assert "--model-dir" in result.stderr


def test_the_text_says_why_a_backend_was_passed_over(plan):
    text = " ".join(plan(nodes=yaml.safe_dump(whole("a", T4, 4))).stdout.split())
    assert "fits: vllm on 2 x Tesla-T4" in text
    assert "Backend Not tensorrt" in text
    assert "Build none," in text


def test_a_plan_on_several_nodes_says_that_it_needs_the_crd(plan, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config("llama-3.1-405b")))
    nodes = yaml.safe_dump_all([whole(name, group=8) for name in "ab"])
    (verdict,) = json.loads(plan("-o", "json", nodes=nodes).stdout)
    assert verdict["plan"]["gpu"]["nodes"] == 2
    assert "needs the LeaderWorkerSet CRD" in verdict["message"]
    assert "LeaderWorkerSet" in {
        each["kind"] for each in yaml.safe_load_all(plan("-o", "yaml", nodes=nodes).stdout)
    }


@pytest.mark.parametrize(
    ("model", "row"),
    [
        ("all-minilm-l6-v2", "Embed, in 384 dimensions, with mean pooling, not normalized"),
        ("ms-marco-minilm-l6-v2", "Rerank, with scores that are logits"),
    ],
)
def test_an_encoder_s_task_and_limits_are_shown(plan, tmp_path, model, row):
    (tmp_path / "config.json").write_text(json.dumps(config(model)))
    printed = plan(text=text_of({"backend": "cpu", "engine.maxSeqLen": 128})).stdout
    assert row in printed
    assert "up to 128 tokens an input, in batches of up to 32" in printed
