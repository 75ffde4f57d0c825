"""Draws a network as an SVG that stands alone."""

from collections import Counter
from collections.abc import Iterator
from html import escape
from itertools import pairwise
from unicodedata import east_asian_width

from neuro_net.authoring.graph import Edge, Graph, Node
from neuro_net.authoring.layout import Box, lay_out

_MARGIN = 28
_HEADER = 56
_PADDING = 14
_NAME_ROW = 36
_LAYER_ROW = 18
_LONGEST_LABEL = 48
_STYLE = """
svg { font-family: Inter, system-ui, "Segoe UI", Helvetica, Arial, sans-serif }
text { fill: #1c2333; font-size: 13px }
.page { fill: #fff }
.title { font-size: 17px; font-weight: 600 }
.note, .layer { fill: #566079; font-size: 11px }
.node rect { fill: #f6f7f9; stroke: #aab2c4 }
.agent rect { fill: #eef2ff; stroke: #8794ec }
.agent .name { font-weight: 600 }
.front rect { stroke: #4553d1; stroke-width: 2 }
.tool rect { fill: #ecfaf3; stroke: #62b992 }
.network rect { fill: #fff8ea; stroke: #d09a2e; stroke-dasharray: 5 3 }
.rule { stroke: #8794ec; opacity: .35 }
.edge { fill: none; stroke: #98a1b6; stroke-width: 1.3 }
.cycle { stroke: #d0628c; stroke-dasharray: 5 4 }
#call { fill: #98a1b6 }
#cycle { fill: #d0628c }
"""
_MARKER = (
    '<marker id="{}" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" '
    'markerUnits="userSpaceOnUse" orient="auto"><path d="M0 .5 8 4 0 7.5z"/></marker>'
)


def as_svg(graph: Graph) -> str:
    layout, summary = lay_out(graph, _size), _summary(graph)
    has_loop = any(edge.start is edge.end for edge in graph.edges)
    widest = max(layout.width + 16 * has_loop, _width(graph.name, 17), _width(summary, 11))
    width, height = round(widest + 2 * _MARGIN), round(layout.height + _HEADER + 2 * _MARGIN)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        f"<title>{escape(graph.name)}</title>",
        f"<style>{_STYLE}</style>",
        f"<defs>{_MARKER.format('call')}{_MARKER.format('cycle')}</defs>",
        '<rect class="page" width="100%" height="100%"/>',
        _text("title", _MARGIN, _MARGIN + 14, graph.name),
        _text("note", _MARGIN, _MARGIN + 34, summary),
        f'<g transform="translate({_MARGIN} {_MARGIN + _HEADER})">',
        *(_edge(edge, route) for edge, route in layout.routes.items()),
        *(part for node, box in layout.boxes.items() for part in _node(node, box)),
        "</g>",
        "</svg>",
    ]
    return "\n".join(parts).encode("ascii", "xmlcharrefreplace").decode()  # Whatever the terminal's encoding.


def _summary(graph: Graph) -> str:
    counts = Counter(node.kind for node in graph.nodes)
    parts = [f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items()]
    parts += ["middleware 1 is outermost"] * any(node.middleware for node in graph.nodes)
    parts += ["dashed arrows are cycles"] * any(edge.is_cycle for edge in graph.edges)
    return " · ".join(parts)


def _size(node: Node) -> tuple[float, float]:
    widths = [_width(_cut(node.label), 13), *(18 + _width(_cut(name), 11) for name in node.middleware)]
    layers = len(node.middleware) * _LAYER_ROW + 12 if node.middleware else 0
    return round(max(*widths, 60) + 2 * _PADDING), (_NAME_ROW - 6 * (node.kind == "tool")) + layers


def _width(text: str, size: int) -> float:
    """An estimate that errs on the wide side, since the font is the viewer's."""

    def ems(each: str) -> float:
        if east_asian_width(each) in "WF" or each in "mwMW@%":
            return 1.0
        return 0.36 if each in "iljtfr./: " else 0.72 if each.isupper() else 0.62

    return size * sum(map(ems, text))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def _node(node: Node, box: Box) -> Iterator[str]:
    kind = node.kind if node.kind in ("agent", "tool", "network") else "other"
    top, left = box.y - box.height / 2, box.x + _PADDING
    yield f'<g class="node {kind}{" front" * (box.column == 0)}">'
    yield f"<title>{escape(node.label)} ({escape(node.kind)})</title>"
    corner = 15 if kind == "tool" else 8
    yield f'<rect x="{box.x:g}" y="{top:g}" width="{box.width:g}" height="{box.height:g}" rx="{corner}"/>'
    yield _text("name", left, (top + _NAME_ROW / 2 if node.middleware else box.y) + 4.5, _cut(node.label))
    if node.middleware:
        yield f'<path class="rule" d="M{box.x:g} {top + _NAME_ROW:g}h{box.width:g}"/>'
    for number, name in enumerate(node.middleware, 1):
        y = top + _NAME_ROW + number * _LAYER_ROW
        yield _text("layer", left, y, str(number)) + _text("layer", left + 18, y, _cut(name))
    yield "</g>"


def _edge(edge: Edge, route: list[Box]) -> str:
    # A way back runs a little lower, so that it does not hide the way there.
    drop = 12 * edge.is_cycle
    if len(route) == 1:
        path = f"M{route[0].x + route[0].width:g} {route[0].y - 12:g}c34 -10 34 34 0 24"
    else:
        points = [(x, box.y + drop * bool(box.height)) for box in route for x in (box.x, box.x + box.width)][
            1:-1
        ]
        points = points[::-1] if edge.is_cycle else points
        path = "M{:g} {:g}".format(*points[0])
        for (x0, y0), (x1, y1) in pairwise(points):
            # It ends straight, so that the arrowhead lies along the line.
            bend = x1 - (10 if x1 > x0 else -10)
            middle = (x0 + bend) / 2
            path += f"H{x1:g}" if y0 == y1 else f"C{middle:g} {y0:g} {middle:g} {y1:g} {bend:g} {y1:g}H{x1:g}"
    kind = "cycle" if edge.is_cycle else "call"
    return f'<path class="edge {kind}" d="{path}" marker-end="url(#{kind})"/>'


def _text(kind: str, x: float, y: float, text: str) -> str:
    return f'<text class="{kind}" x="{x:g}" y="{y:g}">{escape(text)}</text>'
