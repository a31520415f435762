"""Reconciles an LLMEngine, and the store that holds its files."""
