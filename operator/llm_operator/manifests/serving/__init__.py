"""The objects that serve a revision."""
