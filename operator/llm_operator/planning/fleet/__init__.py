"""What the cluster's nodes, drivers and quotas allow."""
