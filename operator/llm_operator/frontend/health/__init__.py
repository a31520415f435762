"""Whether the engine works, and whether it is idle."""
