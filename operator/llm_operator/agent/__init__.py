"""The DaemonSet that keeps a node's NVLink labels up to date."""
