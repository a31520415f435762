"""Keeps a batch to the model that it began with, and to the names that it began with.

The notes lie beside the parts, so they outlast the resource, and go when the folder is emptied.
"""

from collections import Counter
from collections.abc import Iterable

from llm_operator.api.batch import BatchTask
from llm_operator.jobs.batch.outputs import Output, Owner
from llm_operator.portable.digests import digest
from llm_operator.portable.report import Failure

# Followed by the digest of a model name, and for the second by that of the model behind the name.
_KNOWN, _ANSWERED = "known-", "answered-"


class Continuity:
    def __init__(self, task: BatchTask, output: Output, owner: Owner, names: Iterable[str]) -> None:
        """`names` are those that the input's lines give as `model`."""
        self._task, self._output, self._owner = task, output, owner
        target = task.target
        self._models = {name: target.model_behind(name) for name in sorted(names)} if target else {}
        served = {digest(name, 16): model for name, model in self._models.items() if model}
        self._known = {_KNOWN + name for name in served}
        self._answered = {f"{_ANSWERED}{name}-{model}" for name, model in served.items()}
        self._has_answered = False

    def before_asking(self) -> None:
        notes = self._output.notes(self._owner)
        # A name that was never served is one line's mistake, unless no line has another.
        for name, model in self._models.items():
            if not model and (not self._known or _KNOWN + digest(name, 16) in notes):
                raise Failure(
                    "ModelNameNotFound",
                    f"Lines ask for the model {name!r}, which LLMDeployment {self._task.deployment} does not "
                    "serve. Add it to that deployment's spec.serving.modelNames or spec.adapters.",
                )
        self._refuse_a_mixture(notes | self._answered)
        self._add(self._known - notes)

    def before_storing(self) -> None:
        if not self._has_answered:
            self._add(self._answered)
            self._has_answered = True

    def before_joining(self) -> None:
        """A worker of the revision before may have stored its first part after this one looked."""
        self._refuse_a_mixture(self._output.notes(self._owner))

    def _add(self, notes: set[str]) -> None:
        for note in notes:
            self._output.put_note(self._owner, note, b"")

    def _refuse_a_mixture(self, notes: set[str]) -> None:
        models = Counter(note.rpartition("-")[0] for note in notes if note.startswith(_ANSWERED))
        if self._task.on_model_change == "Wait" and any(count > 1 for count in models.values()):
            raise Failure(
                "ModelReplaced",
                f"LLMDeployment {self._task.deployment} no longer serves the model that gave the stored "
                f"answers. Undo that edit, or remove the folder {self._task.output.uri} to start again, "
                "or set spec.onModelChange to Continue to mix both models' answers.",
            )
