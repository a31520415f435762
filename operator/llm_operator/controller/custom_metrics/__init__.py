"""The custom metrics API, from which HorizontalPodAutoscalers read the pods' load."""

GROUP, VERSION = "custom.metrics.k8s.io", "v1beta2"
