"""The memory, disk and CPUs that a plan needs."""
