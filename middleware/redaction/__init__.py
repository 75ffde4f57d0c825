"""Keeps personal data away from models, tools, clients and history."""

from .middleware import RedactionMiddleware

__all__ = ["RedactionMiddleware"]
