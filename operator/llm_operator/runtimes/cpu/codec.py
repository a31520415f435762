"""The token codec, for the cpu backend's model."""

from llm_operator.runtimes.capabilities import CAPABILITIES
from llm_operator.runtimes.codec import Sampling, Series
from llm_operator.runtimes.token_codec import TokenCodec


class CpuCodec(TokenCodec):
    capabilities = CAPABILITIES["cpu"]
    kv_cache_gauge: Series | None = None

    def seed_for(self, sampling: Sampling) -> int | None:
        """A seeded request runs alone, and this model draws at random when it gets no seed."""
        return None if sampling.seed is None else super().seed_for(sampling)
