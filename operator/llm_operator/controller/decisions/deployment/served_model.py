"""What the gateway is told about the revision in service."""

import json

from llm_operator.api import frontend
from llm_operator.api.gateway import Offer
from llm_operator.api.schema import Object
from llm_operator.api.serving import SamplingDefaults
from llm_operator.controller.decisions.snapshot import Snapshot, lookup
from llm_operator.manifests.serving.revisions import Revision


def offer_of(revision: Revision, snapshot: Snapshot) -> Offer | None:
    """None if the revision is known only from a workload whose frontend was edited by hand."""
    engine = snapshot.get("LLMEngine", revision.engine) or {}
    seq2seq = bool(lookup(engine, "spec", "model", "facts", "encoderLayers"))
    try:
        # Not read as a FrontendConfig: another release may have written it, with other fields.
        config = frontend_config(revision)
        defaults = SamplingDefaults.from_json(config.get("defaults", {}))
        endings = ["", *(f":{adapter}" for adapter in config.get("adapters", []))]
        return Offer(
            models=[name + ending for ending in endings for name in config["modelNames"]],
            concurrency=revision.concurrency,
            max_queue=config["maxQueue"],
            max_seq_len=config["maxSeqLen"],
            max_tokens=defaults.max_tokens,
            greedy=_is_greedy(defaults, seq2seq=seq2seq),
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def frontend_config(revision: Revision) -> Object:
    containers = {each["name"]: each for each in revision.template["spec"]["containers"]}
    variables = {each["name"]: each for each in containers["frontend"]["env"]}
    config: Object = json.loads(variables[frontend.VARIABLE]["value"])
    return config


def _is_greedy(defaults: SamplingDefaults, *, seq2seq: bool) -> bool:
    if defaults.temperature is None:
        return seq2seq and not (defaults.top_p or defaults.top_k)
    return defaults.temperature == 0
