"""Rewrites what transformers 5 saved, so that the GPU images' transformers 4.57.3 reads it correctly.

Settings that it already reads correctly are returned as they are, because a rewritten file replaces engines.
"""
