"""Tools that live in other processes."""

from pathlib import Path

from neuro_net.config.schema import McpSpec, NodeSpec
from neuro_net.config.settings import Settings
from neuro_net.runtime.tools.base import ToolSource


class Outside:
    """One server's connections to them."""

    def __init__(self, settings: Settings, root: Path) -> None:
        """Raises ConfigError."""

    def source(self, entry: str | McpSpec, node: NodeSpec) -> ToolSource:
        """For a URL or an MCP server in the node's `tools`. Connects to nothing yet. Raises ConfigError."""
        raise node.source.at("tools").error("a URL is not a tool")

    async def aclose(self) -> None: ...
