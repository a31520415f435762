"""Deny patterns and moderation, for prompts and answers."""
