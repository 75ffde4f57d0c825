"""Ready-made tools that a node takes by name."""

from pathlib import Path
from typing import Self

from neuro_net.config.schema import NodeSpec


class Toolbox:
    @classmethod
    def load(cls, file: Path | None, root: Path) -> Self:
        """The built-in entries, with a user's file over them. Raises ConfigError."""
        return cls()

    def expand(self, node: NodeSpec) -> NodeSpec:
        """Return the node with its entry's `class`, `function` and `args`. Raises ConfigError."""
        raise node.source.at("toolbox").error(f"there is no toolbox entry '{node.toolbox}'")
