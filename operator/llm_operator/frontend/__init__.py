"""The container beside the inference server that serves the OpenAI API.

A request goes: dialect -> `Conversation` -> `Engine` -> events -> dialect.
"""
