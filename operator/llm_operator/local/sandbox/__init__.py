"""The Linux namespaces that keep the local cluster apart from the host."""
