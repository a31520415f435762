"""The parts of a pod, for Jobs and servers alike."""
