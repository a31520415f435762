"""Rewrites what transformers 5 saved, so that transformers 4.57.3 in tensorrt's image reads it correctly.

The other images have release 5, which reads the result as it reads the original.
Settings that it already reads correctly are returned as they are, because a rewritten file replaces engines.
"""
