"""The Linux namespaces that isolate the local cluster from the host."""
