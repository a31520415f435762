"""quantize.py pads its rows to the longest, so they must all be full."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from llm_operator.models import calibration_text
from llm_operator.planning.sizing import memory
from llm_operator.runtimes.tensorrt import RUNTIME
from llm_operator.runtimes.tensorrt.image import pack_samples
from tests.standins.nvidia_standin.flags import parser_for
from tests.standins.recipes import WORKSPACE, recipe_for


def padding(tokenizer, texts, length):
    sizes = [min(len(tokenizer.encode(text)), length) for text in texts]
    return 1 - sum(sizes) / (max(sizes) * len(sizes))


@pytest.mark.triton
@pytest.mark.parametrize("length", [128, 512, 2048])
def test_the_built_in_text_leaves_no_padding(smollm, tmp_path, length):
    samples, tokenizer = (
        calibration_text.default_samples(),
        Tokenizer.from_file(str(smollm / "tokenizer.json")),
    )
    (tmp_path / calibration_text.DATASET_FILE).write_text(calibration_text.as_dataset(samples))
    pack_samples.main(smollm, tmp_path, tmp_path / "packed", 512, length)
    lines = (tmp_path / "packed" / calibration_text.DATASET_FILE).read_text().splitlines()
    assert padding(tokenizer, [json.loads(line)["text"] for line in lines], length) == 0
    assert padding(tokenizer, samples, 512) > 0.4


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(1, 90), min_size=1, max_size=12))
def test_rows_are_full_and_lose_no_more_than_a_cut_of_each_sample_would(sizes):
    samples = [[f"{number}:{place}" for place in range(size)] for number, size in enumerate(sizes)]
    packed = pack_samples.rows([*map(" ".join, samples)], 40, lambda text: len(text.split()))
    rows = [row.split()[:40] for row in packed]
    assert len(rows) <= len(samples)
    assert len(set(map(len, rows))) == 1
    assert {word for row in rows for word in row} >= {word for sample in samples for word in sample[:40]}


@pytest.mark.parametrize(
    ("changes", "length"),
    [({}, 512), ({"calibrate": ["--calib_max_seq_length=64"]}, 64), ({"facts": {"max_positions": 256}}, 256)],
)
def test_the_rows_are_as_long_as_quantize_py_cuts_them(changes, length):
    pack, quantize = RUNTIME.quantize(recipe_for(quantize="fp8", **changes), WORKSPACE).steps
    given = parser_for("quantize").parse_args(quantize.command[2:])
    assert pack.command[-3:] == [given.calib_dataset, str(given.calib_size), str(given.calib_max_seq_length)]
    assert given.calib_max_seq_length == length


def test_a_float32_model_is_calibrated_at_that_size():
    half, full = (recipe_for(quantize="fp8", facts={"dtype": dtype}) for dtype in ("bfloat16", "float32"))
    assert half.options.dtype != "float32" != full.options.dtype
    assert memory.calibration_needs_mib(full, 1) > full.facts.parameters * 4 / 2**20
    assert memory.calibration_needs_mib(half, 1) < half.facts.parameters * 3 / 2**20
