"""Reads the calibration text, and stages it where the quantize Job finds it."""

from llm_operator.api import labels
from llm_operator.api.tasks import CalibrationTask, FetchTask, InspectTask
from llm_operator.jobs.store_entries import write_entry
from llm_operator.jobs.user_files import open_file
from llm_operator.models import calibration_text
from llm_operator.portable.report import Failure
from llm_operator.transfer.blobs import Blob


def read_samples(task: InspectTask) -> list[str]:
    if task.calibration_file is None:
        return calibration_text.default_samples()
    uri = task.calibration_uri or task.calibration_file
    advice = "Point spec.engine.quantization.calibration.uri at a file."
    file = open_file(task.calibration_file, uri, task.calibration_secret, "CalibrationNotFound", advice)
    calibration_text.check_size(uri, file.size)
    return calibration_text.parse(uri, file.read(0, file.size))


def stage(task: FetchTask, wanted: CalibrationTask) -> None:
    samples = read_samples(task)
    digest = calibration_text.samples_digest(samples)
    if digest != (wanted.digest or calibration_text.DEFAULT_DIGEST):
        advice = f"Give the LLMDeployment's annotation {labels.REPLAN} a new value to read it again."
        source = task.calibration_uri or "The calibration text"
        raise Failure("ModelChanged", f"{source} changed after it was inspected. {advice}")
    blobs = {calibration_text.DATASET_FILE: Blob.of_bytes(calibration_text.as_dataset(samples).encode())}
    write_entry(wanted.entry, task.store_secret, blobs, {"calibration": digest})
