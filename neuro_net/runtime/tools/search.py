"""Finds the code that a node's `class` names."""

from pathlib import Path
from typing import Any

from neuro_net.config.settings import Settings
from neuro_net.runtime.importing import ImportFailure, import_object


class ToolSearch:
    def __init__(self, settings: Settings, root: Path) -> None:
        self._roots = ["coded_tools"]

    def find(self, network: str, path: str) -> Any:
        """Raises ImportFailure."""
        try:
            return import_object(f"coded_tools.{path}")
        except ImportFailure as error:
            if not error.absent:
                raise
        return import_object(path)
