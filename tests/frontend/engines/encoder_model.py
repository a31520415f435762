"""A Triton encoder whose vector is its input's length and the sum of its token types. Some tokens cause faults."""

import os
import time
from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton

# As in tests/support/bert_tokenizer.py.
FAIL, NAN, HOLD = 7, 8, 9


class TritonPythonModel:
    def execute(self, requests):
        return [self._answer(request) for request in requests]

    def _answer(self, request):
        ids, types = (
            triton.get_input_tensor_by_name(request, name).as_numpy()[0]
            for name in ("input_ids", "token_type_ids")
        )
        while HOLD in ids and Path(os.environ["HOLD_FILE"]).exists():
            time.sleep(0.01)
        if FAIL in ids:
            return triton.InferenceResponse(error=triton.TritonError("it broke"))
        vector = [np.nan if NAN in ids else len(ids), types.sum()]
        return triton.InferenceResponse([triton.Tensor("pooled", np.array([vector], np.float32))])
