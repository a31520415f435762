"""Stops a batch if the model, or a model name that it uses, changes while it runs.

The marker files are stored with the parts, so they outlive the LLMBatchJob until the folder is emptied.
"""

from collections import Counter
from collections.abc import Iterable

from llm_operator.api.batch import BatchTask
from llm_operator.jobs.batch.outputs import Output, Owner
from llm_operator.portable.digests import digest
from llm_operator.portable.report import Failure

# Followed by the digest of a model name, and for the second by that of the model behind the name.
_KNOWN, _ANSWERED = "known-", "answered-"


class SameModelCheck:
    def __init__(self, task: BatchTask, output: Output, owner: Owner, names: Iterable[str]) -> None:
        """`names` are those that the input's lines give as `model`."""
        self._task, self._output, self._owner = task, output, owner
        target = task.target
        self._models = {name: target.model_behind(name) for name in sorted(names)} if target else {}
        served = {digest(name, 16): model for name, model in self._models.items() if model}
        self._known = {_KNOWN + name for name in served}
        self._answered = {f"{_ANSWERED}{name}-{model}" for name, model in served.items()}
        self._has_answered = False

    def before_sending(self) -> None:
        markers = self._output.markers(self._owner)
        # A name that was never served fails only its own lines, unless no line names a served model.
        for name, model in self._models.items():
            if not model and (not self._known or _KNOWN + digest(name, 16) in markers):
                raise Failure(
                    "ModelNameNotFound",
                    f"Lines ask for the model {name!r}, which LLMDeployment {self._task.deployment} does not "
                    "serve. Add it to that deployment's spec.serving.modelNames or spec.adapters.",
                )
        self._reject_mixed_models(markers | self._answered)
        self._add(self._known - markers)

    def before_storing(self) -> None:
        if not self._has_answered:
            self._add(self._answered)
            self._has_answered = True

    def before_joining(self) -> None:
        """A worker of the previous revision may have stored its first part after this one checked."""
        self._reject_mixed_models(self._output.markers(self._owner))

    def _add(self, markers: set[str]) -> None:
        for marker in markers:
            self._output.put_marker(self._owner, marker, b"")

    def _reject_mixed_models(self, markers: set[str]) -> None:
        models = Counter(marker.rpartition("-")[0] for marker in markers if marker.startswith(_ANSWERED))
        if self._task.on_model_change == "Wait" and any(count > 1 for count in models.values()):
            raise Failure(
                "ModelReplaced",
                f"LLMDeployment {self._task.deployment} no longer serves the model that gave the stored "
                f"answers. Undo that edit, or remove the folder {self._task.output.uri} to start again, "
                "or set spec.onModelChange to Continue to mix both models' answers.",
            )
