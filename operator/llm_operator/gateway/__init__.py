"""One OpenAI endpoint for all tenants: API keys, rate limits, load balancing, cache, content filter and usage."""
