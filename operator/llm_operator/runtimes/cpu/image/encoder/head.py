"""Turns one input's token vectors into its embedding or its score."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CLASSIFIER_FILE = "classifier.npz"
POOLING: dict[str, Callable[[Array], Any]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=0) / np.sqrt(len(tokens)),
    "weightedmean": lambda tokens: np.average(tokens, axis=0, weights=np.arange(1, len(tokens) + 1)),
    "lasttoken": lambda tokens: tokens[-1],
}
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Identity": lambda logit: logit,
    # In this form it cannot overflow.
    "Sigmoid": lambda logit: np.exp(-np.logaddexp(0, -logit)),
}
# As in torch, so that a vector of zeros stays one.
SMALLEST_NORM = 1e-12


class Classifier(NamedTuple):
    """Two linear layers on the first token's vector, with tanh or ReLU between them."""

    dense: Array
    dense_bias: Array
    output: Array
    output_bias: Array
    relu: bool


def save_classifier(classifier: Classifier, engine: Path) -> None:
    np.savez(engine / CLASSIFIER_FILE, **classifier._asdict())


def load_classifier(engine: Path) -> Classifier:
    with np.load(engine / CLASSIFIER_FILE) as arrays:
        return Classifier(**arrays)


def embedding(modes: Sequence[str], normalize: bool, tokens: Array) -> Array:
    vector: Array = np.concatenate([POOLING[mode](tokens) for mode in modes])
    return vector / max(float(np.linalg.norm(vector)), SMALLEST_NORM) if normalize else vector


def score(classifier: Classifier, activation: str, tokens: Array) -> Array:
    hidden = classifier.dense @ tokens[0] + classifier.dense_bias
    hidden = np.maximum(hidden, 0) if classifier.relu else np.tanh(hidden)
    return ACTIVATIONS[activation](classifier.output @ hidden + classifier.output_bias)
