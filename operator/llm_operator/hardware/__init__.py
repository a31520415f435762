"""GPU products, and which of them each node or node pool has."""
