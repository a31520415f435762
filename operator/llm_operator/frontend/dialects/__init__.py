"""The wire format of each route. A dialect parses a request and writes its answer, and knows no engine."""
