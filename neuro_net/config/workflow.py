"""Reads and checks a workflow's edges and variables, and makes the node that stands for the whole."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from neuro_net.config.checker import Checker, keys_of
from neuro_net.config.graph import is_external, reached
from neuro_net.config.notation import read_type
from neuro_net.config.schema import END, START, Allow, EdgeSpec, NodeSpec, VariableSpec
from neuro_net.config.source import Source
from neuro_net.config.values import listed
from neuro_net.events import Json

ENDS = {"START": START, "__start__": START, "END": END, "__end__": END}
# The steps have their own limits, and the turn has the server's.
_NO_LIMIT = 10.0**9


def architecture_of(top: Json, nodes: Iterable[Any]) -> Any:
    if "architecture" in top:
        return top["architecture"]
    if top.get("edges"):
        return "workflow"
    supervises = any(isinstance(node, dict) and node.get("supervised_agents") for node in nodes)
    return "supervisor" if supervises else "tree"


def read_variables(value: Any, source: Source, checker: Checker) -> dict[str, VariableSpec]:
    variables = {}
    for name, written in checker.object(value, source, "'variables'").items():
        place, default = source.at(name), None
        if not name.isidentifier() or name.startswith("_"):
            checker.error(
                place, f"the variable '{name}' should be named with a letter, then letters, digits or _"
            )
        if isinstance(written, dict) and "type" in written:
            default = written.get("default")
            written = {key: each for key, each in written.items() if key != "default"}
        elif not isinstance(written, str | list):
            checker.error(place, f"the variable '{name}' needs a type, as in {{ type = int, default = 0 }}")
            written = "any"
        variables[name] = VariableSpec(
            json_schema=read_type(written, place, checker), default=default, source=place
        )
    return variables


def read_edges(
    top: Json, source: Source, names: Mapping[str, str], front: str | None, checker: Checker
) -> list[EdgeSpec]:
    """`front` is where a workflow starts if no edge leaves START."""
    edges = []
    for written, place in checker.items(top.get("edges"), source.at("edges"), "'edges'"):
        edges += _edges(checker.block(written, place, "an edge", keys_of(EdgeSpec)), place, names, checker)
    firsts = [target for edge in edges if edge.start == START for target in edge.targets]
    if front and not top.get("edges"):
        edges.append(EdgeSpec(start=front, to=(END,), source=source))
    if front and not firsts:
        edges.insert(0, EdgeSpec(start=START, to=(front,), source=source))
    elif front and "entry_point" in top and front not in firsts:
        checker.error(
            source.at("entry_point"), f"'{front}' is the entry_point, but no edge from START leads there"
        )
    return edges


def _edges(block: Json, source: Source, names: Mapping[str, str], checker: Checker) -> list[EdgeSpec]:
    """One for each name in `from`."""

    def resolved(key: str, forbidden: str) -> list[str]:
        found = []
        for name, place in checker.items(listed(block.get(key)), source.at(key), f"'{key}'"):
            if not isinstance(name, str):
                checker.error(place, f"'{key}' should be the name of a node")
            elif (final := ENDS.get(name) or names.get(name)) == forbidden:
                checker.error(place, f"'{key}' cannot be {name}")
            elif final:
                found.append(final)
            elif is_external(name):
                checker.error(place, f'an edge names a node; add {{ name = ..., network = "{name}" }}')
            else:
                checker.error(
                    place, f"the edge names the unknown node '{name}'{checker.hint(name, [*names, *ENDS])}"
                )
        return list(dict.fromkeys(found))

    has_choice = bool(block.get("condition") and block.get("possible_outputs"))
    needless = block.keys() & (
        {"to"} if has_choice else {"condition", "condition_type", "possible_outputs", "llm_model"}
    )
    if not block.get("from") or needless or not (has_choice or block.get("to")):
        checker.error(
            source, "an edge needs 'from', and either 'to' or a 'condition' with 'possible_outputs'"
        )
        return []
    if block.get("condition_type") == "expression" and "llm_model" in block:
        checker.error(
            source.at("llm_model"), "an expression calls no model, so 'llm_model' would have no effect"
        )
    targets = {key: resolved(key, START) for key in ("to", "possible_outputs")}
    built = (
        checker.build(EdgeSpec, block | targets | {"from": each}, source) for each in resolved("from", END)
    )
    return [edge for edge in built if edge]


def with_workflow(
    nodes: dict[str, NodeSpec], edges: list[EdgeSpec], llm_config: Json, source: Source
) -> dict[str, NodeSpec]:
    """Put first the node that clients talk to. What a front man would say of itself, the first step says."""
    after: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for edge in edges:
        after[edge.start] |= dict.fromkeys(each for each in edge.targets if each in nodes)
    first, name = nodes[next(iter(after[START] or nodes))], "workflow"
    while name in nodes:
        name += "_"
    lasts = [nodes[edge.start] for edge in edges if END in edge.targets and edge.start in nodes]
    whole = NodeSpec(
        name=name,
        source=source,
        display_as="workflow",
        llm_config=llm_config or next((node.llm_config for node in nodes.values() if node.llm_config), {}),
        function=first.function if first.is_agent else first.function.model_copy(update={"parameters": None}),
        allow=Allow(to_upstream=first.allow.to_upstream, connectivity=first.allow.connectivity),
        max_message_history=first.max_message_history,
        structure_formats=next((each.structure_formats for each in lasts if each.structure_formats), ()),
        error_formatter=first.error_formatter,
        max_execution_seconds=_NO_LIMIT,
        successors=tuple(after[START]),
    )
    return {name: whole} | {
        key: node.model_copy(update={"successors": tuple(after[key])}) for key, node in nodes.items()
    }


def check_edges(nodes: Mapping[str, NodeSpec], edges: list[EdgeSpec], checker: Checker) -> None:
    after: defaultdict[str, set[str]] = defaultdict(set)
    before: defaultdict[str, set[str]] = defaultdict(set)
    for edge in edges:
        after[edge.start].update(edge.targets)
        for target in edge.targets:
            before[target].add(edge.start)
    started, ending = reached(START, after.__getitem__), reached(END, before.__getitem__)
    for node in nodes.values():
        if node.name in started and node.name not in ending:
            checker.error(node.source, "it cannot reach the end: no chain of edges leads from here to END")
        if node.name not in started and after[node.name] - {END}:
            checker.error(node.source, "it cannot be reached: no chain of edges leads here from START")
        earlier = before[node.name]
        if not earlier.issuperset(node.dependencies):
            earlier = reached(node.name, before.__getitem__)
        for index, name in enumerate(node.dependencies):
            if name in nodes and name not in earlier:
                message = f"it depends on '{name}', but no chain of edges leads from there to here"
                checker.error(node.source.at("dependencies", index), message)
    steps = [node for node in nodes.values() if node.name in started]
    if edges and all(node.shows_output is False for node in steps):
        checker.error(edges[0].source, "the workflow has no step whose output the user may see")
    if direct := next((each for each in edges if each.start == START and END in each.targets), None):
        checker.error(direct.source, "an edge from START to END would leave the user without an answer")
