"""The tools, middleware and offline script of the tour."""
