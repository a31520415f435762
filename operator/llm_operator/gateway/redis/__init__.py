"""The Redis or Valkey that the replicas share."""
