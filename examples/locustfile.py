"""A Locust load test that simulates chat users. See docs/how-to/load-testing.md.

    export OPENAI_BASE_URL=https://llm.example.com/v1 OPENAI_API_KEY=...
    locust -f examples/locustfile.py --headless --users 8 --spawn-rate 8 --run-time 1m

Locust's table gets three rows: total latency, time to first token, and mean time per output token.
"""

import json
import os
import random
import time

from locust import HttpUser, events, task

TOPICS = ["a lighthouse", "a night train", "an old map", "a winter market", "a lost key", "a river town"]


@events.init_command_line_parser.add_listener
def add_options(parser):
    parser.add_argument("--model", default="chat", help="The model's name")
    parser.add_argument("--max-tokens", type=int, default=128, help="Maximum tokens per response")
    parser.add_argument(
        "--think-seconds", type=float, default=1.0, help="A user's mean pause between questions"
    )


class ChatUser(HttpUser):
    host = os.environ.get("OPENAI_BASE_URL")

    def on_start(self):
        if key := os.environ.get("OPENAI_API_KEY", "").strip():
            self.client.headers["Authorization"] = f"Bearer {key}"

    def wait_time(self):
        return random.uniform(0, 2 * self.environment.parsed_options.think_seconds)

    @task
    def chat(self):
        options = self.environment.parsed_options
        # The number comes first, so that the prompt misses the response cache and the prefix cache.
        prompt = f"{random.randrange(10**9)}. Write a long story about {random.choice(TOPICS)}."
        body = {
            "model": options.model,
            "messages": [{"role": "user", "content": prompt}],
            "max_tokens": options.max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        url, sent = f"{self.host.rstrip('/')}/chat/completions", time.perf_counter()
        with self.client.post(
            url,
            name="answer",
            json=body,
            stream=True,
            catch_response=True,
            allow_redirects=False,
            timeout=330,
        ) as response:
            try:
                arrivals, tokens = read_answer(response)
            except (OSError, ValueError) as error:
                response.failure(str(error))
                return
            # For a stream, Locust by itself would time only the headers.
            response.request_meta["response_time"] = 1000 * (time.perf_counter() - sent)
        # Log to the rows directly, so that Aggregated counts only requests.
        stats = self.environment.stats
        if arrivals:
            stats.get("first token", "TIME").log(1000 * (arrivals[0] - sent), 0)
        if len(arrivals) > 1 and tokens > 1:
            stats.get("per token", "TIME").log(1000 * (arrivals[-1] - arrivals[0]) / (tokens - 1), 0)


def read_answer(response):
    """The times at which text arrived, and the number of tokens. A stream can fail after its 200."""
    if response.status_code != 200:
        raise ValueError(
            f"HTTP {response.status_code}: {response.text[:200]}" if response.status_code else response.error
        )
    arrivals, usage, is_complete = [], {}, False
    for line in response.iter_lines(chunk_size=None):
        if not line.startswith(b"data:"):
            continue
        if line[5:].strip() == b"[DONE]":
            is_complete = True
            continue
        chunk = json.loads(line[5:])
        if chunk.get("error"):
            raise ValueError(f"The stream failed: {chunk['error']}")
        usage = chunk.get("usage") or usage
        if any(choice["delta"].get("content") for choice in chunk.get("choices", [])):
            arrivals.append(time.perf_counter())
    if not is_complete:
        raise ValueError("The stream ended early")
    return arrivals, usage.get("completion_tokens", len(arrivals))
