"""Lets an agent search a team's documents."""

from .middleware import KnowledgeMiddleware

__all__ = ["KnowledgeMiddleware"]
