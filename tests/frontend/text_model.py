"""A Triton model that repeats its prompt, 3 characters a response. A character is a token.

The prompt "endless" is repeated until the request is cancelled, "fail" breaks after one token, and
"options" is answered with the sampling parameters. One that begins with "slow" takes its time.
"flood" gets more than sockets hold.

While the file MODE_FILE says "hung" nothing is generated; with "busy" the engine steps for others only,
with "broken" every request fails after one token, and with "dead" before any. With "full" the queue refuses all.
"""

import json
import os
import threading
import time
from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        self.family = triton.MetricFamily(
            name="vllm:num_requests_running", description="Requests", kind=triton.MetricFamily.GAUGE
        )
        self.running = self.family.Metric(labels={"model": "vllm_model"})
        self.families = [
            triton.MetricFamily(name=name, description=name, kind=triton.MetricFamily.GAUGE)
            for name in ("steps", "blocks")
        ]
        self.steps = self.families[0].Metric(labels={})
        self.fraction = self.families[1].Metric(labels={"kind": "fraction"})
        self.fraction.set(0.25)
        self.counting = threading.Lock()

    def count(self, metric, change):
        """Triton crashes if two threads use one metric at once."""
        with self.counting:
            metric.increment(change)

    def finalize(self):
        del self.running, self.steps, self.fraction, self.family, self.families

    def execute(self, requests):
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy().item() for tensor in request.inputs()}
            self.count(self.running, 1)
            threading.Thread(target=self.answer, args=(inputs, request.get_response_sender())).start()

    def answer(self, inputs, sender):
        prompt, options = inputs["text_input"].decode(), json.loads(inputs["sampling_parameters"])
        text = json.dumps(options) if prompt.startswith("options") else prompt[: options["max_tokens"]]
        pieces = [text[start : start + 3] for start in range(0, len(text), 3)]
        pieces = ["." * 2**20] * 12 if prompt == "flood" else pieces
        refused = mode() in ("dead", "full")
        fails = refused or prompt == "fail" or mode() == "broken"
        cause = "Maximum queue size of 8 has been reached" if mode() == "full" else "it broke"
        self.wait_for_a_turn(sender)
        if fails:
            pieces = [] if refused else pieces[:1]
        for piece in pieces:
            time.sleep(0.05 if prompt.startswith("slow") else 0)
            sender.send(response(piece))
        while prompt == "endless" and not sender.is_cancelled():
            sender.send(response("."))
            time.sleep(0.02)
            self.wait_for_a_turn(sender)
        self.count(self.running, -1)
        failure = triton.InferenceResponse(error=triton.TritonError(cause)) if fails else None
        sender.send(failure, flags=triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def wait_for_a_turn(self, sender):
        while (current := mode()) in ("hung", "busy") and not sender.is_cancelled():
            if current == "busy":
                self.count(self.steps, 1)
            time.sleep(0.02)


def mode():
    path = Path(os.environ["MODE_FILE"])
    return path.read_text() if path.exists() else ""


def response(text):
    return triton.InferenceResponse([triton.Tensor("text_output", np.array([text.encode()], dtype=object))])
