"""The entrypoint of build and server containers. It executes a launch spec, and knows no backend."""
