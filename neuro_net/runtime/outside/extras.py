"""Imports the modules that need a protocol's SDK. Each SDK is an extra, and is slow to import."""

import asyncio
import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from neuro_net.errors import Code, TurnError

# Unless told so before its import, a2a warns, and makes deprecated spans that hold exceptions' text.
os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")

_PACKAGES = {"mcp": "mcp", "a2a": "a2a", "ag-ui": "ag_ui"}
_imported: dict[str, Any] = {}


def lacking(extra: str) -> str | None:
    """The end of a message that says how to get the extra, if it is not installed."""
    return None if find_spec(_PACKAGES[extra]) else f"needs an extra: pip install 'neuro-net[{extra}]'"


async def import_with(extra: str, module: str) -> Any:
    """Raises TurnError without the extra."""
    if module not in _imported:
        if advice := lacking(extra):
            raise TurnError(Code.INTERNAL, f"the protocol '{extra}' {advice}")
        _imported[module] = await asyncio.to_thread(import_module, module)
    return _imported[module]
