"""pack_samples.py MODEL SOURCE TARGET SAMPLES TOKENS: joins short calibration samples into full rows.

quantize.py pads every row to the longest and gives the model no mask, so it would calibrate on the padding.
"""

import itertools
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from tokenizers import Tokenizer

DATASET_FILE = "train.jsonl"
# transformers may split a text a little differently. It cuts what is too long.
SPARE_TOKENS = 16


def rows(samples: list[str], length: int, count: Callable[[str], int]) -> Iterator[str]:
    """A sample that is cut at the end of a row begins the next. The last row is filled from the start."""
    sizes, start = [count(sample) for sample in samples], 0
    while start < len(samples):
        taken: list[int] = []
        size = 0
        for index in itertools.chain(range(start, len(samples)), range(start)):
            taken.append(index)
            size += sizes[index]
            if size >= length + SPARE_TOKENS:
                break
        yield "\n\n".join(samples[index] for index in taken)
        if sum(sizes) <= length:
            return  # all the text is one row, and so the longest
        ends = itertools.accumulate(sizes[index] for index in taken)
        start += max(sum(end <= length for end in ends), 1)


def main(model: Path, source: Path, target: Path, most: int, length: int) -> None:
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    samples = [json.loads(line)["text"] for line in (source / DATASET_FILE).read_bytes().splitlines()[:most]]
    packed = rows(samples, length, lambda text: len(tokenizer.encode(text, add_special_tokens=False)))
    target.mkdir()
    (target / DATASET_FILE).write_text("".join(json.dumps({"text": row}) + "\n" for row in packed))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]), int(sys.argv[5]))
