"""Tells serving pods who may call them, through annotations that the kubelet turns into files."""
