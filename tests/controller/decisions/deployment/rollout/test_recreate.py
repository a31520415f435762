"""P8: an update on a full cluster."""

from llm_operator.portable.report import Report

RECREATE = {"rollout": {"strategy": "Recreate"}}
NEW_PODS, NEW_ENGINE = {"serving": {"maxQueue": 1}}, {"engine": {"maxBatchSize": 2}}


def test_a_blue_green_update_that_lacks_room_says_so_and_keeps_serving(world):
    world.serve()
    world.apply(NEW_PODS)
    world.leave_pending(world.all("Deployment")[1])
    assert "set spec.rollout.strategy to Recreate" in world.ready()["message"]
    assert (world.sizes(), world.status()["readyReplicas"]) == ([1, 1], 1)
    world.apply(NEW_PODS | RECREATE)
    assert world.sizes() == [0, 1]


def test_the_new_pods_start_once_the_old_are_gone(world):
    world.serve(RECREATE)
    world.apply(RECREATE | NEW_PODS)
    assert (world.sizes(), world.ready()["reason"]) == ([0], "Stopping")
    world.start_pods()
    assert world.sizes() == [0, 1]
    old = world.routed_to()
    world.writes.clear()
    world.start_pods()
    assert (world.sizes(), world.ready()["status"]) == ([1], "True")
    assert ("write", "Deployment", old) not in world.writes


def test_the_old_pods_serve_through_a_build_that_finds_a_gpu(world):
    world.serve(RECREATE)
    world.apply(RECREATE | NEW_ENGINE)
    world.finish_fetch()
    world.put_pod(world.all("Job", "build")[-1], {"phase": "Running"})
    world.settle()
    assert world.sizes() == [1]


def test_a_build_gets_the_gpu_in_use_and_gives_it_back_if_it_fails(world):
    scaled = RECREATE | {"autoscaling": {"maxReplicas": 9}}
    world.serve(scaled)
    world.all("Deployment")[0]["spec"]["replicas"] = 4
    world.apply(scaled | NEW_ENGINE)
    world.finish_fetch()
    world.leave_pending(world.all("Job", "build")[-1])
    assert (world.sizes(), world.all("HorizontalPodAutoscaler")) == ([0], [])
    world.put_pod(world.all("Job", "build")[-1], {"phase": "Running"})
    world.settle()
    assert world.sizes() == [0]
    world.fail_job("build", "GpuOutOfMemory", retry=False)
    assert (world.sizes(), len(world.all("HorizontalPodAutoscaler"))) == ([4], 1)


def test_the_old_revision_comes_back_if_the_new_cannot_start(world):
    world.serve(RECREATE)
    old = world.routed_to()
    world.apply(RECREATE | NEW_PODS)
    world.start_pods()
    world.crash(world.all("Deployment")[1], Report(False, "GpuOutOfMemory", "No room."))
    assert (world.sizes(), world.routed_to(), world.ready()["reason"]) == ([1], old, "GpuOutOfMemory")
