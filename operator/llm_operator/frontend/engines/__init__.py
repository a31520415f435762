"""Clients of the inference server in the same pod."""
