"""Pins an adapter, checks it against the base model, and copies it into the store."""

import functools
import json

from llm_operator.api.adapters import StoredAdapter
from llm_operator.api.schema import Object
from llm_operator.api.tasks import AdapterTask
from llm_operator.jobs.inspect_model import read_json
from llm_operator.jobs.store_entries import copy_into, verify_or_discard
from llm_operator.models import adapters
from llm_operator.models.adapter_scales import has_patterns, without_patterns
from llm_operator.models.adapters import CONFIG, WEIGHTS
from llm_operator.models.parameters.safetensors_header import read_header
from llm_operator.portable.digests import digest
from llm_operator.portable.reasons import Reason
from llm_operator.portable.report import Failure
from llm_operator.transfer.repositories import Repository, open_repository

# Adapters are read by the same code as models, which fails with the models' reasons.
_ADAPTER_REASONS: dict[Reason, Reason] = {
    "ModelNotFound": "AdapterNotFound",
    "ModelGated": "AdapterGated",
    "ModelIncomplete": "AdapterIncomplete",
    "ModelUnreadable": "AdapterUnreadable",
    "ModelChanged": "AdapterChanged",
}


def fetch_adapter(task: AdapterTask) -> Object:
    try:
        return _fetch(task).to_json()
    except Failure as failure:
        report = failure.report
        reason = _ADAPTER_REASONS.get(failure.reason, failure.reason)
        raise Failure(reason, f"Adapter {task.name}: {report.message}", retry=report.retry) from failure


def _fetch(task: AdapterTask) -> StoredAdapter:
    repository = open_repository(task.source, task.folder, field=f"spec.adapters[{task.name}]")
    adapters.check_files(repository.names)
    config = adapters.DEFAULTS | read_json(repository, CONFIG)
    header, start = _header(repository)
    checked = adapters.check(config, header, task.base, task.base_uri)
    # A folder's `content` is made of sizes and times, which a quick edit of one number can leave unchanged.
    inputs = {"uri": str(task.source.location), "content": repository.content, "config": digest(config)}
    stored = StoredAdapter.from_json({"key": digest(inputs), **checked._asdict()})
    entry = f"{task.store}/{stored.entry}"
    if not verify_or_discard(entry, task.store_secret, suspect=True):
        generated = {}
        if has_patterns(config):
            config, generated[WEIGHTS] = without_patterns(
                config, header, checked.rank, lambda at, length: repository.read(WEIGHTS, start + at, length)
            )
        # Always rewritten, so that no backend sees a byte order mark or a missing default.
        generated[CONFIG] = json.dumps(config, indent=2).encode()
        copy_into(
            entry, task.store_secret, repository, {WEIGHTS} - generated.keys(), inputs, generated=generated
        )
    return stored


def _header(repository: Repository) -> tuple[adapters.Header, int]:
    """The weights' header, and where their data begins."""
    read = functools.cache(functools.partial(repository.read, WEIGHTS))
    # Fails for a file that is malformed or truncated.
    read_header(WEIGHTS, repository.size(WEIGHTS), read)
    length = int.from_bytes(read(0, 8), "little")
    header = json.loads(read(8, length))
    header.pop("__metadata__", None)
    return header, 8 + length
