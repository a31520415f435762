"""From an engine's tokens to text and tool calls."""
