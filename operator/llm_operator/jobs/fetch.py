"""Downloads a pinned model into the store, without any file or setting that could run code."""

from llm_operator.api import labels
from llm_operator.api.facts import Amendments
from llm_operator.api.schema import Object
from llm_operator.api.sources import Source
from llm_operator.api.tasks import DraftEntry, FetchTask
from llm_operator.jobs import stage_calibration, store_entries
from llm_operator.jobs.inspect_model import draft_repository, files_to_generate, weight_files
from llm_operator.jobs.model_fixes import amendments_of, rewritten_files
from llm_operator.models import files
from llm_operator.planning.store_keys import draft_inputs, weights_inputs
from llm_operator.portable.report import Failure
from llm_operator.portable.store import Manifest
from llm_operator.runtimes.protocol import TOKENIZER_FOLDER
from llm_operator.transfer.repositories import Repository, open_repository


def fetch(task: FetchTask) -> Object:
    """The result says which later Jobs can be skipped: a size if the engine is stored, else `quantized`."""

    def stored(entry: str) -> Manifest | None:
        return store_entries.verify_or_discard(entry, task.store_secret, suspect=task.suspect)

    engine = stored(task.engine_entry)
    if engine and not task.serves_weights:
        return {"sizeBytes": engine.size}
    quantized = False
    if task.calibration and not engine:
        quantized = bool(stored(task.calibration.checkpoint_entry))
        if not (quantized or stored(task.calibration.entry)):
            stage_calibration.stage(task, task.calibration)
    if task.draft and task.draft_entry and not stored(task.draft_entry.entry):
        _download_draft(task, task.draft, task.draft_entry)
    # Needed even with a quantized checkpoint: the build copies the tokenizer from the weights.
    if not stored(task.entry):
        _download(task)
    if not engine and task.engine_inputs is not None:
        engine = _store_tokenizer(task, task.engine_inputs)
    if engine:
        return {"sizeBytes": engine.size}
    return {"quantized": True} if quantized else {}


def _store_tokenizer(task: FetchTask, inputs: Object) -> Manifest:
    weights = store_entries.read_entry(task.entry, task.store_secret)
    small = {f"{TOKENIZER_FOLDER}/{name}": weights[name] for name in files.small_files(weights)}
    return store_entries.write_entry(task.engine_entry, task.store_secret, small, inputs)


def _is_outdated(amendments: Amendments, repository: Repository) -> bool:
    """An earlier release's `rope_layout` names the store entry, but stands for no change to the files."""
    return (
        amendments.replace(rope_layout=None).to_json()
        != (amendments_of(repository) or Amendments()).to_json()
    )


def _changed(source: Source) -> Failure:
    advice = f"Give the LLMDeployment's annotation {labels.REPLAN} a new value to read them again."
    return Failure(
        "ModelChanged", f"The files of {source.location} changed after they were inspected. {advice}"
    )


def _download_draft(task: FetchTask, source: Source, pinned: DraftEntry) -> None:
    with draft_repository(source, task.draft_folder, pinned.content) as repository:
        if repository.content != pinned.content:
            raise _changed(source)
        # A head uses its target's tokenizer.
        settings = repository.names.intersection((files.CONFIG, files.QUANTIZATION, files.INDEX))
        names, inputs = [*sorted(settings), *weight_files(repository)], draft_inputs(source, pinned.content)
        store_entries.copy_into(pinned.entry, task.store_secret, repository, names, inputs, checksums=False)


def _download(task: FetchTask) -> None:
    repository = open_repository(task.source, task.folder, task.content)
    # `content` does not cover the files that are added.
    if repository.content != task.content or (task.amendments and _is_outdated(task.amendments, repository)):
        raise _changed(task.source)
    generated = {name: make() for name, make in files_to_generate(repository).items()} | rewritten_files(
        repository
    )
    wanted = files.files_to_take(repository.names.union(generated), weight_files(repository))
    names = [name for name in wanted if name not in generated]
    inputs = weights_inputs(task.source, task.content, task.amendments)
    store_entries.copy_into(
        task.entry, task.store_secret, repository, names, inputs, generated=generated, checksums=False
    )
