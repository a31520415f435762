"""What a ControllerRevision records, and the event that says why a revision is replaced."""

import json

import pytest

from llm_operator.api import labels
from llm_operator.manifests.serving import revisions, workloads


def announcements(world):
    return [event["message"] for event in world.events if event["reason"] == "NewRevision"]


@pytest.mark.parametrize(
    ("spec", "annotations", "cause"),
    [
        ({"serving": {"maxQueue": 8}}, {}, "spec.serving.maxQueue"),
        ({}, {}, "spec.serving.maxQueue"),
        ({"serving": {"maxQueue": 7}}, {labels.RESTART: "1"}, f"the annotation {labels.RESTART}"),
        (
            {"serving": {"maxQueue": 7, "modelNames": ["b"]}, "pod": {"env": [{"name": "A", "value": "1"}]}},
            {},
            "spec.pod.env, spec.serving.modelNames",
        ),
        ({"serving": {"maxQueue": 8}, "rollout": {"strategy": "Canary"}}, {}, "spec.serving.maxQueue"),
    ],
)
def test_one_event_names_the_fields_that_changed(world, spec, annotations, cause):
    world.serve({"serving": {"maxQueue": 7}})
    old = world.routed_to()
    world.apply(spec, annotations=annotations)
    (new,) = {each["metadata"]["name"] for each in world.all("ControllerRevision")} - {old}
    world.start_pods()
    assert announcements(world) == [f"Revision {new} replaces {old}. Changed: {cause}."]


def test_a_new_engine_is_named_once_it_is_built(world):
    world.serve()
    world.apply({"engine": {"maxBatchSize": 2}})
    world.finish_fetch()
    assert announcements(world) == []
    world.finish_build()
    (message,) = announcements(world)
    assert "the engine" in message


def test_an_edit_before_the_first_pod_is_ready_is_announced(world):
    world.reach_build()
    world.finish_build()
    world.apply({"serving": {"maxQueue": 8}})
    (message,) = announcements(world)
    assert message.endswith("Changed: spec.serving.maxQueue.")


def test_a_repaired_revision_is_not_announced(world):
    world.serve()
    for kind in ("ControllerRevision", "Deployment"):
        world.delete(world.all(kind)[0])
    world.settle()
    assert (len(world.all("Deployment")), announcements(world)) == (1, [])


def test_the_record_holds_digests_of_values_and_stays_small(world):
    world.serve({"pod": {"env": [{"name": "TOKEN", "value": "confidential" * 50}]}})
    data = world.all("ControllerRevision")[0]["data"]
    added = json.dumps([data["frontend"], data["inputs"]])
    assert "spec.pod.env" in data["inputs"]
    assert "confidential" not in added
    assert len(added) < 400


def test_a_revision_restored_from_its_workload_has_the_same_frontend_settings(world):
    world.serve({"serving": {"modelNames": ["b"], "maxQueue": 7}})
    recorded = revisions.from_record(world.all("ControllerRevision")[0]).frontend
    assert (recorded.model_names, recorded.max_queue) == (["chat", "b"], 7)
    assert workloads.revision_of(world.all("Deployment")[0]).frontend == recorded
