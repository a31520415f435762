"""Estimates of latency and throughput."""
