"""Brings a new revision into service."""
