"""Equal quantities in another spelling."""

import contextlib
from unittest import mock

import pytest

from llm_operator.api.quantities import canonical
from llm_operator.api.schema import API_VERSION
from llm_operator.controller import reconciler
from llm_operator.controller.decisions.deployment import quantity_spelling


def spec(cpu, half, memory, disk):
    resources = {
        "requests": {"cpu": cpu, "memory": memory},
        "limits": {"cpu": cpu, "ephemeral-storage": disk},
    }
    scratch = {"storageClassName": "fast", "size": disk}
    return {
        "pod": {
            "resources": {"server": resources, "frontend": {"requests": {"cpu": half}}},
            "scratch": scratch,
        },
        "build": {"resources": resources, "scratch": scratch},
        "store": {"size": disk},
    }


SPELLINGS = [
    spec(4, "0.5", "65536Mi", "1024Gi"),
    spec("4000m", "500m", 64 * 2**30, "1Ti"),
    spec("4", "0.50", "64Gi", "1048576Mi"),
]


@contextlib.contextmanager
def as_written():
    """The release that named revisions and attempts by the spec as the user spelled it."""
    with (
        mock.patch.object(reconciler, "as_for_its_engine", lambda deployment, _: deployment),
        mock.patch.object(quantity_spelling, "as_for_its_revision", lambda ctx, _: ctx.deployment),
    ):
        yield


def assert_no_spelling_changes_anything(world):
    planned, before = world.status().get("planned"), len(world.writes)
    world.wait(5)
    for other in SPELLINGS:
        world.apply(other)
    assert [write for write in world.writes[before:] if write[:2] != ("status", "LLMDeployment")] == []
    assert world.status().get("planned") == planned


@pytest.mark.parametrize(
    ("spellings", "form"),
    [
        ((1, "1", "1.0", "1000m"), "1"),
        (("0.5Gi", "512Mi", 2**29), "512Mi"),
        (("1000M", "1G"), "1G"),
        ((0, "0Mi"), "0"),
    ],
)
def test_equal_quantities_have_one_canonical_form(spellings, form):
    assert set(map(canonical, spellings)) == {form}


@pytest.mark.parametrize("first", SPELLINGS)
@pytest.mark.parametrize("stage", ["apply", "reach_build", "serve"])
def test_a_respelling_starts_no_job_plan_or_revision(world, stage, first):
    getattr(world, stage)(first)
    assert_no_spelling_changes_anything(world)


@pytest.mark.parametrize("first", SPELLINGS)
@pytest.mark.parametrize("stage", ["reach_build", "serve"])
def test_what_was_made_from_the_spec_as_written_stays_through_an_upgrade_and_a_respelling(
    world, stage, first
):
    with as_written():
        getattr(world, stage)(first)
    assert_no_spelling_changes_anything(world)


def test_another_amount_still_makes_a_revision(world):
    world.serve(SPELLINGS[0])
    world.apply(spec(4, "0.6", "65536Mi", "1024Gi"))
    assert len(world.all("Deployment")) == 2


def test_a_respelling_keeps_a_batchs_workers(world):
    world.serve()
    for cpu in (2, "2000m"):
        files = {"input": {"uri": "s3://team/in.jsonl"}, "output": {"uri": "s3://team/out"}}
        batch = {"deployment": "chat", "pod": {"resources": {"requests": {"cpu": cpu}}}} | files
        world.put(
            {"apiVersion": API_VERSION, "kind": "LLMBatchJob", "metadata": {"name": "b"}, "spec": batch}
        )
        world.settle()
    assert len(world.jobs_made("batch")) == 1
