"""What the gateway is told about the revision in service."""

from pydantic import ValidationError

from llm_operator.api.gateway import Offer
from llm_operator.api.serving import SamplingDefaults
from llm_operator.controller.decisions.snapshot import Snapshot, lookup
from llm_operator.manifests.serving.revisions import Revision
from llm_operator.runtimes.capabilities import GREEDY_SPECULATION


def offer_of(revision: Revision, snapshot: Snapshot) -> Offer | None:
    """None if the revision is known only from a workload whose frontend was edited by hand."""
    if not (settings := revision.frontend):
        return None
    engine = snapshot.get("LLMEngine", revision.engine) or {}
    seq2seq = bool(lookup(engine, "spec", "model", "facts", "encoderLayers"))
    never_samples = lookup(engine, "spec", "plan", "engine", "speculative", "method") in GREEDY_SPECULATION
    suffixes = ["", *(f":{adapter}" for adapter in settings.adapters)]
    try:
        return Offer(
            models=[name + suffix for suffix in suffixes for name in settings.model_names],
            concurrency=revision.concurrency,
            max_queue=settings.max_queue,
            max_seq_len=settings.max_seq_len,
            max_tokens=settings.defaults.max_tokens,
            greedy=never_samples or _is_greedy(settings.defaults, seq2seq=seq2seq),
        )
    except ValidationError:
        return None


def _is_greedy(defaults: SamplingDefaults, *, seq2seq: bool) -> bool:
    if defaults.temperature is None:
        return seq2seq and not (defaults.top_p or defaults.top_k)
    return defaults.temperature == 0
