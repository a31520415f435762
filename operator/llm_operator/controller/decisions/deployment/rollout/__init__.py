"""Rolls out a new revision."""
