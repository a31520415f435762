"""The sidecar that stores the kernels which a server compiles, for later servers."""
