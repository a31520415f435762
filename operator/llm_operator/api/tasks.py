"""The configuration of the Jobs and init containers that run the operator's image.

A store, an entry or a file is given as a path if it is mounted, and otherwise as its bucket's uri.
"""

from llm_operator.api.facts import Amendments, ModelFacts
from llm_operator.api.rollout import Metric
from llm_operator.api.schema import Object, Schema
from llm_operator.api.sources import Source

VARIABLE = "LLM_JOB_TASK"
CA_BUNDLE_VARIABLE = "LLM_CA_BUNDLE"
# HF_TOKEN is the model's.
DRAFT_TOKEN_VARIABLE = "LLM_DRAFT_HF_TOKEN"
# A bucket's Secret is mounted in this folder under its own name, a file for each key.
SECRETS_FOLDER = "/secrets"


class InspectTask(Schema):
    source: Source
    # Where the model of a pvc:// source is mounted.
    folder: str | None = None
    # Set to inspect a pinned model again, wherever its branch has moved.
    # With a calibration file or a draft model too, only those are read.
    content: str | None = None
    # The user's own calibration file, and its uri, for messages.
    calibration_file: str | None = None
    calibration_uri: str | None = None
    calibration_secret: str | None = None
    draft: Source | None = None
    draft_folder: str | None = None


class CalibrationTask(Schema):
    """Calibration samples to stage as their own store entry, unless their checkpoint exists already."""

    # What the inspect Job found. None for the built-in text.
    digest: str | None = None
    entry: str
    checkpoint_entry: str


class DraftEntry(Schema):
    # What the inspect Job found.
    content: str
    entry: str


class FetchTask(InspectTask):
    content: str
    # Part of the entry's key.
    amendments: Amendments | None = None
    entry: str
    # If this engine is in the store already, nothing is fetched.
    engine_entry: str
    calibration: CalibrationTask | None = None
    draft_entry: DraftEntry | None = None
    store_secret: str | None = None
    # Servers may read the weights too, so they are fetched even beside an engine.
    serves_weights: bool = False
    # Set for a backend that builds nothing: the fetch makes the engine's entry, of the tokenizer's files.
    engine_inputs: Object | None = None
    # A pod found the engine damaged, so its files are verified, even if that means downloading them.
    suspect: bool = False


class AdapterTask(Schema):
    name: str
    source: Source
    folder: str | None = None
    base: ModelFacts
    base_uri: str
    store: str
    store_secret: str | None = None


class SyncTask(Schema):
    """Copies entries between a bucket's store and a folder that is laid out like it."""

    store: str
    store_secret: str | None = None
    folder: str
    entries: list[str]


class KernelsTask(Schema):
    """A serving pod's sidecar."""

    # It holds an entry for each key and node.
    folder: str
    store_secret: str | None = None
    key: str
    inputs: Object
    # The fields of portable.kernels.Folders.
    shared: str
    notes: str
    caches: str
    # The frontend's admin port.
    port: int
    nodes: int


class EvaluateTask(Schema):
    # The dataset, and its uri, for messages.
    dataset_file: str
    dataset_uri: str
    dataset_secret: str | None = None
    metric: Metric
    max_tokens: int
    model_name: str
    # Base URLs that end in /v1.
    url: str
    baseline_url: str | None = None


class EvictTask(Schema):
    """Entries are named relative to `store`, such as engines/KEY."""

    store: str
    store_secret: str | None = None
    remove: list[str]
    keep: list[str]
    # An entry in neither list goes too, if nothing has been written to it for this long.
    retention_seconds: int
