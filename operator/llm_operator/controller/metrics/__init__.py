"""The controller's Prometheus metrics. Collecting them makes no call to the API server."""
