"""What the sidecar that stores a server's kernels adds to its pod."""

from llm_operator.api.pods import Amounts, Resources

# Users cannot set these, and a quota may demand limits.
RESOURCES = Resources(requests=Amounts(cpu="100m", memory="128Mi"), limits=Amounts(cpu=1, memory="1Gi"))
