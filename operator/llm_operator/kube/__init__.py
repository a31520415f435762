"""The Kubernetes API client: requests, list and watch, drift detection and leader election."""
