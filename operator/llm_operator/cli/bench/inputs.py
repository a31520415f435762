"""What `bench` reads: a deployment's plan, and saved runs."""

import json
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from llm_operator.api import errors
from llm_operator.api.deployment import DeploymentStatus, Objective
from llm_operator.bench.results import FORMAT_VERSION, Estimate, Run, Subject
from llm_operator.cli.common.endpoints import Target
from llm_operator.cli.common.terminal import one_line
from llm_operator.cli.common.yaml_files import Unreadable, read_bytes
from llm_operator.planning.performance.estimates import load_of
from llm_operator.planning.placement.options import describe_choice

MAX_RUN_MIB = 4
MAX_LEGEND_LENGTH = 32
_HOW_TO_SAVE = "Give a file from `llm-operator bench --save`."


def subject_of(target: Target, progress: Callable[[str], None]) -> tuple[Subject, Objective]:
    """What is measured, and the default load for it."""
    subject = Subject(model=target.model, url=target.endpoint.url if target.endpoint else None)
    if not (deployment := target.deployment):
        return subject, Objective()
    metadata = deployment["metadata"]
    subject = subject.replace(deployment=f"{metadata['namespace']}/{metadata['name']}")
    try:
        status = DeploymentStatus.from_any_release(deployment.get("status", {}))
        objective = deployment["spec"].get("objective")
        objective = None if objective is None else Objective.from_any_release(objective)
    except ValidationError:
        progress("The plan is left out, as this release cannot read it")
        return subject, Objective()
    subject = subject.replace(replicas=status.ready_replicas if target.endpoint else 1)
    if not (plan := status.served.plan if status.served else status.plan):
        return subject, Objective()
    subject = subject.replace(backend=plan.backend, plan=describe_choice(plan))
    load = load_of(plan, objective)
    # During a rollout, the spec's objective may differ from the one that the serving plan was made for.
    if status.served or status.observed_generation != metadata["generation"] or not status.is_true("Planned"):
        progress("The estimate is left out while an edit is on its way")
    elif plan.estimate:
        lengths = load.model_dump(include={"input_tokens", "output_tokens", "concurrency"})
        subject = subject.replace(estimate=Estimate.from_json(lengths | plan.estimate.to_json()))
    return subject, load


def legend(name: str) -> str:
    name = one_line(name)
    return name if len(name) <= MAX_LEGEND_LENGTH else f"…{name[1 - MAX_LEGEND_LENGTH :]}"


def read_runs(paths: tuple[Path, Path]) -> dict[str, Run]:
    """The runs, each under the shortest name that distinguishes it from the other."""
    namings = ([path.stem for path in paths], [str(path) for path in paths], ["first", "second"])
    names = next(names for names in ([*map(legend, each)] for each in namings) if names[0] != names[1])
    return {name: _read_run(path) for name, path in zip(names, paths, strict=True)}


def _read_run(path: Path) -> Run:
    try:
        with path.open("rb") as file:
            content = json.loads(read_bytes(file, MAX_RUN_MIB))
    except json.JSONDecodeError as error:
        raise Unreadable(f"{path}:{error.lineno}: not valid JSON: {error.msg}. {_HOW_TO_SAVE}") from error
    except (OSError, ValueError, RecursionError) as error:
        raise Unreadable(f"{path} cannot be read: {error}. {_HOW_TO_SAVE}") from error
    match content:
        case {"formatVersion": int(version)} if version > FORMAT_VERSION:
            raise Unreadable(f"{path} has format version {version}, which is newer. Upgrade llm-operator.")
        case {"formatVersion": _, "levels": _}:
            pass
        case _:
            raise Unreadable(f"{path} is not a run. {_HOW_TO_SAVE}")
    try:
        return Run.from_any_release(content)
    except ValidationError as error:
        raise Unreadable(
            "\n".join(one_line(f"{path}: {each}") for each in errors.explain(error, Run))
        ) from error
