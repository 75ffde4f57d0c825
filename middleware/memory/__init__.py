"""Lets an agent remember facts from one conversation to the next."""

from .middleware import MemoryMiddleware

__all__ = ["MemoryMiddleware"]
