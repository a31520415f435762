"""Prompts of encoder-decoder models."""
