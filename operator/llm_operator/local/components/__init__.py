"""The local cluster's control plane, nodes, certificates, images and storage."""
