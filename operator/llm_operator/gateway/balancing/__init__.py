"""Load balancing: the queue in front of a deployment, and the choice of a pod."""
