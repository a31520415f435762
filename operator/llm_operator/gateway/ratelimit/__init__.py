"""Each key's rate limits: requests, tokens and concurrency."""
