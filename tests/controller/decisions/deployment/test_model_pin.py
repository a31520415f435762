"""What moves the pinned commit, and what does not."""

import json

import pytest

from llm_operator.api import labels, tasks
from llm_operator.portable.report import Report
from tests.controller.decisions.deployment.test_adapters import LEGAL, finish_adapter
from tests.support.deployments import container_of, variables_of

PINNED, MOVED = "a" * 40, "b" * 40


def calibrated(name, **more):
    quantization = {"format": "fp8"} | ({"calibration": {"uri": f"pvc://data/{name}"}} if name else {})
    return {"engine": {"quantization": quantization}} | more


def inspection(world):
    (job,) = world.all("Job", "inspect")
    return json.loads(variables_of(container_of(job, "inspect"))[tasks.VARIABLE])


def begin(world, name, **more):
    world.apply(calibrated(name, **more))
    world.finish_inspection(content=PINNED, calibration=name and "1" * 64)


@pytest.mark.parametrize("stored_earlier", [False, True])
@pytest.mark.parametrize("first", [None, "first"])
def test_another_calibration_uri_is_read_at_the_pinned_commit(world, first, stored_earlier):
    begin(world, first)
    if stored_earlier:
        world.status().pop("pin", None)
    world.apply(calibrated("second"))
    task = inspection(world)
    assert (task.get("content"), task["calibrationUri"]) == (PINNED, "pvc://data/second")
    world.finish_inspection(content=MOVED, calibration="2" * 64)
    model = world.status()["model"]
    assert (model["content"], model["calibration"]) == (PINNED, "2" * 64)


def test_dropping_the_calibration_uri_needs_no_inspection(world):
    begin(world, "first")
    world.apply(calibrated(None))
    assert len(world.jobs_made("inspect")) == 1
    assert (world.status()["model"]["content"], "calibration" in world.status()["model"]) == (PINNED, False)


def test_the_pin_outlasts_a_mistyped_calibration_uri_and_a_mistyped_model(world):
    begin(world, "first")
    world.apply(calibrated("typo"))
    world.fail_job("inspect", "CalibrationNotFound", retry=False)
    world.apply(calibrated("second", model={"uri": "hf://org/typo"}))
    world.fail_job("inspect", "ModelNotFound", retry=False)
    world.apply(calibrated("second"))
    assert inspection(world).get("content") == PINNED


def test_a_report_without_the_texts_digest_is_not_taken(world):
    begin(world, "first")
    world.apply(calibrated("second"))
    world.end_job("inspect", Report(True))
    assert world.ready()["reason"] == "InvalidReport"


@pytest.mark.parametrize(
    ("more", "annotations"),
    [({}, {labels.REPLAN: "1"}), ({"model": {"uri": "hf://org/model", "revision": "next"}}, {})],
)
def test_an_edit_to_the_model_or_a_replan_moves_the_pin(world, more, annotations):
    begin(world, "first")
    world.apply(calibrated("second", **more), annotations=annotations)
    assert "content" not in inspection(world)
    world.finish_inspection(content=MOVED, calibration="2" * 64)
    assert world.status()["model"]["content"] == MOVED


def test_adapters_stay_pinned_through_an_upgrade_and_another_calibration_uri(world):
    begin(world, "first", adapters=[LEGAL])
    finish_adapter(world)
    before = dict(world.status())
    world.status().pop("pin", None)
    world.settle()
    assert world.status() == before
    world.apply(calibrated("second", adapters=[LEGAL]))
    world.finish_inspection(calibration="2" * 64)
    assert (world.status()["adapters"], len(world.jobs_made("adapter"))) == (before["adapters"], 1)
