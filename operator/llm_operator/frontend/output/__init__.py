"""The token engine's output: from token ids to text and tool calls."""
