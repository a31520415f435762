"""Reads the serving pods' metrics, for autoscalers and canaries, and the progress of batches' workers."""
