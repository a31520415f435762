"""Token counts, also of requests whose client has left."""
