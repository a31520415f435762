"""Counts a model's parameters, without reading its weights."""
