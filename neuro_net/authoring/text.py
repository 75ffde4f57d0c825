"""Draws a network as a tree for the terminal, or in Mermaid."""

import re

from neuro_net.authoring.graph import Graph, Node

_SHAPES = {"agent": '("{}")', "tool": '(["{}"])', "network": '[["{}"]]'}
_MARKUP = re.compile(r"[^\w /.-]|(?<![^\W_])[_.-]|[_.-](?![^\W_])|(?<=www)\.")


def as_tree(graph: Graph) -> str:
    lines, stems = [_line(graph.nodes[0])], [""]
    callers = {edge.start for edge in graph.edges}
    for edge in graph.edges:
        stem = stems[edge.depth]
        stems[edge.depth + 1 :] = [stem + ("    " if edge.is_last else "│   ")]
        if edge.is_cycle:
            text = f"{edge.end.label} (cycle)"
        elif edge.is_first or (edge.end.kind in ("tool", "network") and edge.end not in callers):
            text = _line(edge.end)
        else:
            text = f"{edge.end.label} (see above)"
        lines.append(f"{stem}{'└' if edge.is_last else '├'}── {text}")
    return "\n".join(lines)


def _line(node: Node) -> str:
    kind = "" if node.kind == "agent" else f" ({node.kind})"
    return node.label + kind + (f"  [{' > '.join(node.middleware)}]" if node.middleware else "")


def as_mermaid(graph: Graph) -> str:
    """Ids are made up, since a name such as `end` would be syntax."""
    ids = {node: f"n{index}" for index, node in enumerate(graph.nodes)}
    lines = ["flowchart LR"]
    for node, id in ids.items():
        layers = [f"{number} · {_quoted(name)}" for number, name in enumerate(node.middleware, 1)]
        label = "<br/>".join([_quoted(node.label), *layers])
        lines.append(id + _SHAPES.get(node.kind, '["{}"]').format(label))
    lines += [
        f"{ids[each.start]} {'-.->' if each.is_cycle else '-->'} {ids[each.end]}" for each in graph.edges
    ]
    return "\n    ".join(lines)


def _quoted(text: str) -> str:
    """A label is read as Markdown and as HTML, but an entity code is always text."""
    return _MARKUP.sub(lambda match: f"#{ord(match[0])};", text)
