"""Reconciles an LLMDeployment."""
