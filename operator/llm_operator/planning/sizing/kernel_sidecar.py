"""What the sidecar that stores a server's kernels adds to its pod."""

from llm_operator.api.plan import HostPlan
from llm_operator.api.pods import Amounts, Resources

# Users cannot set these, and a quota may demand limits.
RESOURCES = Resources(requests=Amounts(cpu="100m", memory="128Mi"), limits=Amounts(cpu=1, memory="1Gi"))


def is_needed(plan: HostPlan) -> bool:
    """A server with no build behind it compiles kernels as it starts."""
    return not plan.build_memory_mib
