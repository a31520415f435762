"""A worker of an LLMBatchJob. It may be killed at any moment; its replacement, with the same index, resumes."""

import contextlib
import os
import signal
import tempfile
from typing import NoReturn

from llm_operator.api import tasks
from llm_operator.api.batch import BatchTask, WorkerProgress
from llm_operator.api.schema import Object
from llm_operator.jobs.batch import inputs
from llm_operator.jobs.batch.inputs import Input
from llm_operator.jobs.batch.outputs import Output, Owner
from llm_operator.jobs.batch.partition import Ids, scan_input
from llm_operator.jobs.batch.worker import Worker
from llm_operator.portable.report import Failure, run_and_report

# Kubernetes sets it in the pods of an Indexed Job.
INDEX_VARIABLE = "JOB_COMPLETION_INDEX"


def main() -> NoReturn:
    run_and_report(_work_from_environment)


def _work_from_environment() -> Object:
    # Nothing needs cleaning up, and an exception at any point of the event loop can leave it stuck.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    task = BatchTask.model_validate_json(os.environ[tasks.VARIABLE])
    return work(task, int(os.environ[INDEX_VARIABLE])).to_json()


def work(task: BatchTask, index: int) -> WorkerProgress:
    output = Output(task.output)
    owner = output.owner()
    if owner and (owner.batch, owner.deployment, owner.input) != (
        task.batch,
        task.deployment,
        task.input.uri,
    ):
        raise output.in_use(f"the files of batch {owner.batch}, of {owner.input} and {owner.deployment}")
    try:
        share = _work(task, index, output, owner)
    except Failure as failure:
        # Once the batch has finished, the input and the parts may be deleted while a slower worker reads them.
        is_harmless = failure.report.reason in (inputs.NOT_FOUND, "OutputChanged", "StorageError")
        if not (is_harmless and (summary := output.summary())):
            raise
        share = WorkerProgress(index=index, progress=summary, finished=True)
    if share.finished:
        output.remove_parts()
    return share


def _work(task: BatchTask, index: int, output: Output, known: Owner | None) -> WorkerProgress:
    if not (task.url or output.summary()):
        raise Failure("DeploymentNotFound", f"LLMDeployment {task.deployment} does not exist.", retry=True)
    source = Input(task.input)
    with tempfile.NamedTemporaryFile(dir=task.scratch) as table, contextlib.closing(Ids(table.name)) as ids:
        found = scan_input(task.input.uri, source.blocks(), ids, task.deployment)
        source.check()
        owner = Owner(
            batch=task.batch,
            deployment=task.deployment,
            input=task.input.uri,
            input_sha256=found.digest,
            parts=len(found.parts),
        )
        if known is None:
            output.write_owner(owner)
        elif known != owner:
            advice = f"Put that back, or empty {task.output.uri} to start again."
            raise Failure(
                "InputChanged", f"{task.input.uri} is not the file that the batch began with. {advice}"
            )
        return Worker(task, index, source, output, found, ids, owner).run()
