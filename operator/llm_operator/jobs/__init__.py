"""The programs that run in the operator's Jobs and init containers."""
