"""What the gateway knows of the cluster: keys, deployments and pods."""
