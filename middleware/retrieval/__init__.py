"""The search that memory and knowledge share: by keyword, and by meaning too when there are embeddings."""

from .blueprints import Blueprint, Deferred
from .index import Index, Passage, Snapshot
from .meaning import Embedder
from .words import Language

__all__ = ["Blueprint", "Deferred", "Embedder", "Index", "Language", "Passage", "Snapshot"]
