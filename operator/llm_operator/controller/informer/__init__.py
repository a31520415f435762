"""The cache of watched objects, the watches that feed it, and the work queue."""
