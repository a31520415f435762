"""Refuses the fields of a spec that need a feature which the backend lacks."""

from collections.abc import Callable

from llm_operator.api.deployment import DeploymentSpec
from llm_operator.api.plan import Backend
from llm_operator.runtimes.capabilities import CAPABILITIES, Capabilities
from llm_operator.runtimes.protocol import Objection


def check(backend: Backend, spec: DeploymentSpec) -> Objection | None:
    def require(field: str, feature: str, has_it: Callable[[Capabilities], bool]) -> Objection | None:
        if has_it(CAPABILITIES[backend]):
            return None
        able = " or ".join(name for name, capabilities in CAPABILITIES.items() if has_it(capabilities))
        cause = f"{field} needs {feature}, which the {backend} backend lacks"
        other_fix = f", or set spec.backend to {able}" if able else ""
        return Objection("UnsupportedOption", f"{cause}. Remove it{other_fix}.")

    if spec.gpu.expert_parallel and (
        objection := require("spec.gpu.expertParallel", "expert parallelism", lambda it: it.expert_parallel)
    ):
        return objection
    if wanted := spec.engine.speculative:
        field, feature = "spec.engine.speculative", f"{wanted.method} decoding"
        if objection := require(field, feature, lambda it: wanted.method in it.speculative_methods):
            return objection
    if spec.serving.kv_cache_offload:
        return require("spec.serving.kvCacheOffload", "KV cache offload", lambda it: it.offloads_kv_cache)
    return None
