"""Places a graph in columns from left to right, with lanes for edges so that none crosses a box."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from neuro_net.authoring.graph import Edge, Graph, Node

_LANE = 12
_ROW_GAP = 12


@dataclass(eq=False)
class Box:
    """A node's place, or a lane through a column."""

    column: int
    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    """Of its middle."""
    band: float = 0
    """The height that it needs with all its children."""
    before: list["Box"] = field(default_factory=list)
    children: list["Box"] = field(default_factory=list)


@dataclass(frozen=True)
class Layout:
    boxes: dict[Node, Box]
    routes: dict[Edge, list[Box]]
    """From left to right, whichever way the edge points."""
    width: float
    height: float


def lay_out(graph: Graph, size: Callable[[Node], tuple[float, float]]) -> Layout:
    columns = _columns(graph)
    boxes = {node: Box(columns[node], *size(node)) for node in graph.nodes}
    lanes: dict[tuple[Box, bool, int], Box] = {}
    routes = {}
    for edge in graph.edges:
        left, right = sorted((boxes[edge.start], boxes[edge.end]), key=lambda box: box.column)
        # Edges that point to one node share their lanes.
        between = range(left.column + 1, right.column)
        own = [lanes.setdefault((boxes[edge.end], edge.is_cycle, at), Box(at)) for at in between]
        routes[edge] = route = [left, *own, right] if left is not right else [left]
        if edge.is_cycle:  # Its last step must not decide where a node stands.
            route = route[:-1]
        for index, box in enumerate(route[1:]):
            if route[index] not in box.before:
                box.before.append(route[index])
    everything = sorted([*boxes.values(), *lanes.values()], key=lambda box: box.column)
    _hang(everything)
    _place(everything)
    # Now that the nodes have their places, move each lane among its siblings, towards where it leads.
    goals = {lane: route[-1].y for route in routes.values() for lane in route[1:-1]}
    for box in everything:
        box.children.sort(key=lambda child: goals.get(child, child.y))
    _place(everything)
    return Layout(boxes, routes, max(box.x + box.width for box in everything), everything[0].band)


def _columns(graph: Graph) -> dict[Node, int]:
    before: dict[Node, list[Node]] = {node: [] for node in graph.nodes}
    for edge in graph.edges:
        if not edge.is_cycle:
            before[edge.end].append(edge.start)
    columns: dict[Node, int] = {}
    for node in TopologicalSorter(before).static_order():
        columns[node] = max((columns[each] + 1 for each in before[node]), default=0)
    return columns


def _hang(boxes: list[Box]) -> None:
    """Hang each box on the middle one of those before it, and give each subtree a band of its own."""
    widths: defaultdict[int, float] = defaultdict(float)
    for box in boxes:
        widths[box.column] = max(widths[box.column], box.width)
        if box.before:
            box.before[(len(box.before) - 1) // 2].children.append(box)
    for box in reversed(boxes):
        own = box.height + _ROW_GAP if box.height else _LANE
        box.width, box.band = widths[box.column], max(own, sum(child.band for child in box.children))


def _place(boxes: list[Box]) -> None:
    boxes[0].y = boxes[0].band / 2
    gap = min(max(round(boxes[0].band / 18), 64), 120)  # Edges that go far up or down need more room.
    for box in boxes:
        top = box.y - sum(child.band for child in box.children) / 2
        for child in box.children:
            child.x, child.y = box.x + box.width + gap, top + child.band / 2
            top += child.band
