"""Quantization formats, their checks and their calibration."""
