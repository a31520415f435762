from llm_operator.portable.report import Report

FP8 = {"engine": {"quantization": {"format": "fp8"}}}


def test_calibration_runs_between_fetch_and_build(world):
    world.reach_build(FP8)
    assert (world.status()["phase"], world.jobs_made("build")) == ("Quantizing", [])
    world.end_job("quantize", Report(True, result={"sizeBytes": 1}))
    assert world.status()["phase"] == "Building"
    world.finish_build()
    world.start_pods()
    assert (world.ready()["status"], len(world.jobs_made("quantize"))) == ("True", 1)


def test_a_checkpoint_in_the_store_takes_no_gpu_for_calibration(world):
    world.apply(FP8)
    world.finish_inspection()
    world.end_job("fetch", Report(True, result={"quantized": True}))
    assert (world.jobs_made("quantize"), len(world.jobs_made("build"))) == ([], 1)


def test_a_failed_calibration_stalls_with_its_cause_and_starts_no_build(world):
    world.reach_build(FP8)
    world.fail_job("quantize", "GpuOutOfMemory", retry=False)
    world.wait(3600)
    assert (world.status()["phase"], world.ready()["reason"]) == ("Stalled", "GpuOutOfMemory")
    assert (len(world.jobs_made("quantize")), world.jobs_made("build")) == (1, [])


def test_other_calibration_text_is_inspected_and_gets_its_own_engine(world):
    world.reach_build(FP8)
    first = world.status()["planned"]["engine"]
    world.apply({"engine": {"quantization": {"format": "fp8", "calibration": {"uri": "pvc://data/a.txt"}}}})
    world.end_job("inspect", Report(True, result=world.status()["model"] | {"calibration": "c" * 64}))
    assert world.status()["planned"]["engine"] not in (None, first)
