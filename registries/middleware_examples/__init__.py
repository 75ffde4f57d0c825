"""One example network for each shipped middleware."""
