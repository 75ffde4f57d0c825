"""A network's connectivity, as the drawings need it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from neuro_net.descriptions import NodeInfo

_KINDS = {"llm_agent": "agent", "coded_tool": "tool", "langchain_tool": "tool", "external_agent": "network"}


@dataclass(frozen=True, eq=False)
class Node:
    label: str
    kind: str
    """`agent`, `tool`, `network`, or what the node's `display_as` says."""
    middleware: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Edge:
    start: Node
    end: Node
    depth: int
    """Of `start`, on the walk from the front man."""
    is_first: bool
    """No earlier edge leads to `end`."""
    is_cycle: bool
    """It leads back to a node on the way here."""
    is_last: bool
    """Of those that leave `start`."""


@dataclass(frozen=True)
class Graph:
    name: str
    nodes: list[Node]
    """The front man first."""
    edges: list[Edge]
    """Depth first."""

    @classmethod
    def of(cls, name: str, connectivity: Sequence[NodeInfo]) -> Self:
        infos = {end: NodeInfo(end, "external_agent") for info in connectivity for end in info.tools}
        infos |= {info.name: info for info in connectivity}
        nodes = {key: _node(info) for key, info in infos.items()}
        after = {nodes[key]: [nodes[end] for end in info.tools] for key, info in infos.items()}
        front = nodes[connectivity[0].name]
        edges = list(_walk(front, after))
        return cls(_clean(name), [front, *(edge.end for edge in edges if edge.is_first)], edges)


def _walk(front: Node, after: dict[Node, list[Node]]) -> Iterator[Edge]:
    seen, path = {front}, {front: iter(after[front])}
    while path:
        start = next(reversed(path))
        if (end := next(path[start], None)) is None:
            del path[start]
            continue
        yield Edge(start, end, len(path) - 1, end not in seen, end in path, end is after[start][-1])
        if end not in seen:
            seen.add(end)
            path[end] = iter(after[end])


def _node(info: NodeInfo) -> Node:
    return Node(
        _clean(info.name), _clean(_KINDS.get(info.kind, info.kind)), tuple(map(_clean, info.middleware))
    )


def _clean(text: str) -> str:
    """A server may send anything. No drawing can hold a control character."""
    return "".join(each if each.isprintable() else "\ufffd" for each in text)
