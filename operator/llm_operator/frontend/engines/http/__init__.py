"""The engine for servers that speak OpenAI's API on loopback, and template and tokenize for themselves."""
