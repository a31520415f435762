"""Scrapes the serving pods' metrics, for autoscalers and canaries, and the progress of batch workers."""
