"""Engines run a conversation on the pod's inference server and yield events. They know no dialect."""
