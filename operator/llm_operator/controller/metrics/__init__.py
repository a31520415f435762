"""What the controller tells Prometheus about the resources. None of it asks the API server."""
