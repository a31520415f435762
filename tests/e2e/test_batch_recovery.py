"""A batch through edits to its deployment, and without its results."""

import os

import pytest

from llm_operator.api.schema import API_VERSION
from tests.support.batches import read_results, request_line
from tests.support.statuses import conditions_of

pytest_plugins = ["tests.standins.fixtures"]

LINES = 400
BATCH = {
    "apiVersion": API_VERSION,
    "kind": "LLMBatchJob",
    "metadata": {"name": "questions"},
    "spec": {
        "deployment": "chat",
        "input": {"uri": "pvc://models/requests.jsonl"},
        "output": {"uri": "pvc://models/answers"},
        "concurrency": 1,
    },
}


def batch(tenant):
    return tenant.get("LLMBatchJob", "questions")


def outcome(tenant, *ignored):
    """The reason with which the batch finishes or stalls."""

    def reason():
        conditions = conditions_of(batch(tenant))
        ended = "Stalled" in conditions or conditions["Ready"]["status"] == "True"
        return ended and conditions["Ready"]["reason"] not in ignored and conditions["Ready"]["reason"]

    return tenant.wait_until(reason, "the batch to finish or stall")


def begin(tenant, llama, count):
    folder = tenant.cluster.claim_path("models", tenant.namespace)
    body = {"model": "alias", "prompt": "Hello", "max_tokens": 4}
    lines = (request_line(number, url="/v1/completions", body=body) for number in range(count))
    (folder / "requests.jsonl").write_bytes(b"\n".join(lines))
    tenant.apply("chat", llama | {"serving": {"modelNames": ["alias"]}})
    revision = tenant.wait_for("chat")["status"]["revision"]
    tenant.cluster.apply(BATCH, tenant.namespace)
    return folder, revision


@pytest.mark.long
def test_a_batch_waits_through_a_renamed_model_and_mixes_models_only_when_asked(tenant, llama, standins):
    standins.pace_servers(tenant.namespace, 0.25)
    folder, first = begin(tenant, llama, LINES)
    tenant.wait_until(lambda: batch(tenant)["status"]["progress"]["done"], "the first answers")
    standins.release(tenant.namespace)
    tenant.edit("chat", {"serving": {"modelNames": ["renamed"]}})
    assert outcome(tenant) == "ModelNameNotFound"

    os.utime(folder / "llama-3.1-8b/config.json", (0, 0))
    tenant.kubectl("annotate", "llm", "chat", "llmoperator.dev/replan=1")
    tenant.edit("chat", {"serving": {"modelNames": ["alias"]}})
    assert outcome(tenant, "ModelNameNotFound") == "ModelReplaced"

    tenant.kubectl("patch", "llmb/questions", "--type=merge", '--patch={"spec":{"onModelChange":"Continue"}}')
    assert outcome(tenant, "ModelReplaced") == "Finished"
    last, results = tenant.wait_for("chat")["status"]["revision"], read_results(folder / "answers")
    progress = batch(tenant)["status"]["progress"]
    assert (progress["done"], progress["failed"], {*progress["revisions"]}) == (LINES, 0, {first, last})
    assert (results[0]["revision"], results[-1]["revision"]) == (first, last)


@pytest.mark.long
def test_a_batch_that_is_applied_again_is_not_ready_without_its_results(tenant, llama):
    folder, _ = begin(tenant, llama, 3)
    assert outcome(tenant) == "Finished"
    (folder / "answers/results.jsonl").rename(folder / "moved")
    tenant.kubectl("delete", "llmb/questions", "--cascade=foreground")
    tenant.cluster.apply(BATCH, tenant.namespace)
    assert outcome(tenant) == "ResultsMissing"
    (folder / "moved").rename(folder / "answers/results.jsonl")
    assert outcome(tenant, "ResultsMissing") == "Finished"
