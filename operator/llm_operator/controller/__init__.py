"""The controller. Each reconcile takes a Snapshot, decides in a pure function, and applies the difference."""
