"""A stand-in for `trtllm-serve` 1.3.0. It refuses the flags, settings and requests that the real one refuses."""
