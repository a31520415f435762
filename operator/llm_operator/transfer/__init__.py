"""Reads and writes files on Hugging Face, in folders and in buckets."""
