"""Reconciles an LLMBatchJob."""
