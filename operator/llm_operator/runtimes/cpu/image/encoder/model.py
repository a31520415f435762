"""The Triton model `encoder`: one input's token ids in, its embedding or its score out."""

import functools
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2
import numpy as np
import triton_python_backend_utils as triton

from .. import tensors
from ..watchdog import Watchdog
from . import head, passes


class Input(NamedTuple):
    sender: Any
    ids: list[int]
    # Indices into the engine's second embedding table.
    types: list[int]


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        parameters = tensors.parameters(arguments)
        self._max_seq_len = int(parameters["max_seq_len"])
        self._max_num_tokens = int(parameters["max_num_tokens"])
        self._vocab_size = int(parameters["vocab_size"])
        engine = Path(parameters["engine_dir"])
        config = json.loads((engine / "config.json").read_bytes())
        self._token_types, self._takes_positions = config["token_types"], config["takes_positions"]
        if activation := parameters["activation"]:
            self._head = functools.partial(head.score, head.load_classifier(engine), activation)
        else:
            modes, normalize = json.loads(parameters["pooling"]), json.loads(parameters["normalize"])
            self._head = functools.partial(head.embedding, modes, normalize)
        threads = int(os.environ["OMP_NUM_THREADS"])
        self._encoder = ctranslate2.Encoder(str(engine), device="cpu", intra_threads=threads)
        self._watchdog = Watchdog()

    def execute(self, requests: list[Any]) -> None:
        """Answers after each pass: a whole batch of a large model can take longer than a stall may."""
        inputs = []
        for request in requests:
            sender = request.get_response_sender()
            try:
                inputs.append(Input(sender, *self._parse(request)))
            except ValueError as error:
                tensors.send_error(sender, str(error), triton.TritonError.INVALID_ARG)
        for indices in passes.split([len(each.ids) for each in inputs], self._max_num_tokens):
            if wanted := [inputs[index] for index in indices if not _has_left(inputs[index].sender)]:
                self._answer(wanted)

    def finalize(self) -> None:
        self._watchdog.dismiss()

    def _answer(self, inputs: list[Input]) -> None:
        try:
            output = self._encoder.forward_batch(
                [each.ids for each in inputs], token_type_ids=[each.types for each in inputs]
            )
            states = zip(inputs, np.asarray(output.last_hidden_state), strict=True)
            vectors = [self._head(tokens[: len(each.ids)]) for each, tokens in states]
        except Exception as error:  # every request needs an answer, and the later passes may work
            for each in inputs:
                tensors.send_error(each.sender, f"{type(error).__name__}: {error}")
            return
        for each, vector in zip(inputs, vectors, strict=True):
            tensors.send(each.sender, {"pooled": np.array([vector], np.float32)}, final=True)

    def _parse(self, request: Any) -> tuple[list[int], list[int]]:
        if any(tensor.shape()[0] != 1 for tensor in request.inputs()):
            raise ValueError("a request holds one input, so its tensors have the shape [1, n]")
        arrays = tensors.inputs(request)
        ids = arrays["input_ids"].tolist()
        if len(ids) > self._max_seq_len:
            raise ValueError(f"input_ids has {len(ids)} tokens; the limit is {self._max_seq_len}")
        if not ids or min(ids) < 0 or max(ids) >= self._vocab_size:
            raise ValueError(f"input_ids needs at least one token, each from 0 to {self._vocab_size - 1}")
        if self._takes_positions:
            return ids, [*range(len(ids))]
        # A tokenizer may mark the second text of a pair for a model that makes no use of it.
        if self._token_types < 2 or "token_type_ids" not in arrays:
            return ids, [0] * len(ids)
        types = arrays["token_type_ids"].tolist()
        if len(types) != len(ids) or min(types) < 0 or max(types) >= self._token_types:
            raise ValueError(f"token_type_ids needs a value from 0 to {self._token_types - 1} for each token")
        return ids, types


def _has_left(sender: Any) -> bool:
    """Ends the request if so."""
    if cancelled := bool(sender.is_cancelled()):
        tensors.send_error(sender, "the request was cancelled", triton.TritonError.CANCELLED)
    return cancelled
