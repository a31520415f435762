"""Pure functions from a resource and a Snapshot to the objects and status that it should have."""
