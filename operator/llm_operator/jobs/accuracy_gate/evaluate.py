"""The accuracy gate's Job: scores a new revision, and the one in service, on the user's dataset."""

import asyncio

from llm_operator.api.schema import Object
from llm_operator.api.tasks import EvaluateTask
from llm_operator.jobs.accuracy_gate import client, dataset, scoring
from llm_operator.jobs.user_files import open_file
from llm_operator.portable.report import Failure


def evaluate(task: EvaluateTask) -> Object:
    questions = _read_dataset(task)

    def ask(url: str) -> list[scoring.Answer]:
        answers = asyncio.run(client.ask_all(url, task.model_name, task.max_tokens, questions))
        failed = sum(answer.failed for answer in answers)
        print(f"{url} answered {len(answers) - failed} of {len(answers)} cases.", flush=True)
        return answers

    answers = ask(task.url)
    baseline = ask(task.baseline_url) if task.baseline_url else None
    # If neither answered, the fault is likely the dataset's, and the worst cases will show it.
    if baseline and _all_failed(baseline) and not _all_failed(answers):
        advice = "Remove spec.rollout.gate.maxDrop to go on without it."
        message = f"The revision in service, at {task.baseline_url}, failed on every case. {advice}"
        raise Failure("RevisionUnreachable", message, retry=True)
    return scoring.summarise(task.metric, questions, answers, baseline).to_json()


def _all_failed(answers: list[scoring.Answer]) -> bool:
    return all(answer.failed for answer in answers)


def _read_dataset(task: EvaluateTask) -> list[dataset.Question]:
    advice = "Point spec.rollout.gate.dataset.uri at a file."
    file = open_file(task.dataset_file, task.dataset_uri, task.dataset_secret, "DatasetNotFound", advice)
    return dataset.parse(task.dataset_uri, file.read(0, dataset.MAX_BYTES + 1))
