"""Checks how a network's nodes call each other."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from neuro_net.config.checker import Checker
from neuro_net.config.schema import MiddlewareSpec, NodeSpec
from neuro_net.config.source import Source


def is_external(reference: str) -> bool:
    return reference.startswith(("/", "http://", "https://", "mesh:"))


def link(nodes: Sequence[NodeSpec], names: Mapping[str, str], checker: Checker) -> dict[str, NodeSpec]:
    """Give each reference its node's final name. Those that lead to no valid node are left out.

    `names` maps every way to write a node's name to the final one, for invalid nodes too.
    """
    unique: dict[str, NodeSpec] = {}
    for node in nodes:
        if (first := unique.setdefault(node.name, node)) is not node:
            where = f" on line {first.source.line}" if first.source.line else ""
            checker.error(node.source.at("name"), f"another node{where} has this name")

    def target(reference: Any, source: Source) -> Any:
        if not isinstance(reference, str) or is_external(reference):
            return reference
        if reference not in names:
            checker.error(source, f"unknown tool '{reference}'{checker.hint(reference, names)}")
        return names[reference] if names.get(reference) in unique else None

    def named(node: NodeSpec, key: str) -> tuple[str, ...]:
        for index, name in enumerate(written := getattr(node, key)):
            if name not in names:
                message = f"unknown agent '{name}' in '{key}'{checker.hint(name, names)}"
                checker.error(node.source.at(key, index), message)
        return tuple(dict.fromkeys(names[name] for name in written if names.get(name) in unique))

    linked = {}
    for name, node in unique.items():
        found = [target(tool, node.source.at("tools", index)) for index, tool in enumerate(node.tools)]
        tools = {tool if isinstance(tool, str) else id(tool): tool for tool in found if tool is not None}
        args, in_code = dict(node.args), node.args.get("tools")
        if isinstance(in_code, dict | list):
            pairs = in_code.items() if isinstance(in_code, dict) else enumerate(in_code)
            targets = {key: target(tool, node.source.at("args", "tools", key)) for key, tool in pairs}
            kept = {key: tool for key, tool in targets.items() if tool is not None}
            args["tools"] = kept if isinstance(in_code, dict) else list(kept.values())
        peers = {key: named(node, key) for key in ("supervised_agents", "dependencies")}
        linked[name] = node.model_copy(update={"tools": tuple(tools.values()), "args": args, **peers})
    return linked


def check_roles(nodes: Mapping[str, NodeSpec], front: str, steps: Collection[str], checker: Checker) -> None:
    """A workflow has steps, and no front man among its own nodes."""
    called = {each for node in nodes.values() for each in node.callees if each not in node.supervised_agents}
    for node in nodes.values():
        if node.name == front and not node.is_agent:
            checker.error(node.source, "the front man must be an agent, without 'class' or 'toolbox'")
        if node.name == front and node.hitl_config.gates:
            checker.error(
                node.source.at("hitl_config"), "no one calls the front man, so put this on its tools"
            )
        has_other_role = node.graph or node.network or node.agent_type or node.supervised_agents
        if node.is_agent and not has_other_role and not node.instructions.strip():
            checker.error(node.source.at("instructions"), "an agent needs 'instructions'")
        if node.is_agent and node.name in called and not node.function.description.strip():
            checker.error(node.source, "an agent that is called needs a 'description'")
        if node.dependencies and node.name not in steps:
            checker.error(node.source.at("dependencies"), "only a step of a workflow has 'dependencies'")
        if node.inputs and (node.name not in steps or (node.is_agent and not node.network)):
            checker.error(node.source.at("inputs"), "only a step that is a tool or a network has 'inputs'")
        if node.variable_assignments and not node.is_agent and node.name not in steps:
            message = "only an agent, or a step of a workflow, has 'variable_assignments'"
            checker.error(node.source.at("variable_assignments"), message)
        _check_agent_type(node, nodes, checker)


def _check_agent_type(node: NodeSpec, nodes: Mapping[str, NodeSpec], checker: Checker) -> None:
    place = node.source.at("agent_type")
    if node.agent_type == "llm_agent" and node.tools:
        checker.error(place, "an llm_agent has no tools; make it a react_agent")
    if node.agent_type == "supervisor" and not node.supervised_agents and not checker.errors:
        checker.error(place, "a supervisor needs 'supervised_agents'")
    if node.supervised_agents and node.agent_type not in (None, "supervisor"):
        checker.error(place, "an agent with 'supervised_agents' is a supervisor")
    for name in node.supervised_agents:
        if name == node.name or name in node.tools or not nodes[name].is_agent:
            message = f"'{name}' cannot be supervised: a worker is another agent, and is not also in 'tools'"
            checker.error(node.source.at("supervised_agents"), message)


def check_checkpointers(
    nodes: Mapping[str, NodeSpec], outer: Sequence[MiddlewareSpec], checker: Checker
) -> None:
    for node in nodes.values():
        for later in [each.checkpointer for each in (*outer, *node.middleware) if each.checkpointer][1:]:
            checker.warn(later.source, "only an agent's first checkpointer is used")


def reached(start: str, neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found, waiting = {start}, [start]
    while waiting:
        fresh = set(neighbours(waiting.pop())) - found
        found |= fresh
        waiting += fresh
    return found


def check_reach(nodes: Mapping[str, NodeSpec], front: str, spare: Collection[str], checker: Checker) -> None:
    def callees(name: str) -> Iterable[str]:
        return (*nodes[name].callees, *(spare if name == front else ())) if name in nodes else ()

    found = reached(front, callees)
    way = (
        "edges or tools leads here from START"
        if nodes[front].successors
        else f"tools leads here from '{front}'"
    )
    for node in nodes.values():
        if node.name not in found and not node.successors:  # Edges have a check of their own.
            checker.error(node.source, f"it is unreachable: no chain of {way}")
