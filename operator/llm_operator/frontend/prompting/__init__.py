"""The token engine's input: from a conversation to token ids and sampling parameters."""
