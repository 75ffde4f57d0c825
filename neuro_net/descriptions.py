"""What a server tells its clients about a network."""

from dataclasses import dataclass, field

from neuro_net.events import Json


@dataclass(frozen=True, slots=True)
class NetworkInfo:
    name: str
    description: str = ""
    """From the network's metadata, else the same as `greeting`."""
    greeting: str = ""
    """The front man's description."""
    tags: tuple[str, ...] = ()
    parameters: Json | None = None
    sly_data_schema: Json | None = None
    sly_data_output_schema: Json | None = None
    metadata: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """One node of a network's connectivity, which lists them depth first from the front man."""

    name: str
    kind: str
    """`llm_agent`, `coded_tool`, `langchain_tool` or `external_agent`, unless `display_as` says otherwise."""
    tools: tuple[str, ...] = ()
    middleware: tuple[str, ...] = ()
    """Class names, outermost first."""
    metadata: Json = field(default_factory=dict)
