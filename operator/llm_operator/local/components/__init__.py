"""What the local cluster is made of."""
