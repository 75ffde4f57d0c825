"""Example networks, with their tools and middleware."""
