"""Which GPUs a model runs on, and how it is split across them."""
