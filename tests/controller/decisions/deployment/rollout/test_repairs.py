"""Children that were deleted or edited while no controller ran."""

import copy

BY_HAND = {"manager": "kubectl-edit", "operation": "Update", "fieldsV1": {"f:spec": {}}}


def test_a_lost_record_is_restored_from_the_deployment(world):
    world.serve()
    (record,) = world.all("ControllerRevision")
    world.platform = world.platform.replace(operator_image="llm-operator:next")
    world.delete(record)
    world.settle()
    assert [each["data"] for each in world.all("ControllerRevision")] == [record["data"]]


def test_a_lost_record_is_not_restored_from_a_deployment_that_was_edited_by_hand(world):
    world.serve()
    (record,), (workload,) = world.all("ControllerRevision"), copy.deepcopy(world.all("Deployment"))
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = "mistyped"
    workload["metadata"]["managedFields"] = [BY_HAND]
    world.put(workload)
    world.delete(record)
    world.settle()
    assert [each["data"] for each in world.all("ControllerRevision")] == [record["data"]]
    assert world.all("Deployment")[0]["spec"]["template"] == record["data"]["template"]
