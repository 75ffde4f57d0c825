"""Checks how a network's nodes call each other."""

from collections.abc import Mapping, Sequence
from typing import Any

from neuro_net.config.checker import Checker
from neuro_net.config.schema import MiddlewareSpec, NodeSpec
from neuro_net.config.source import Source


def is_external(reference: str) -> bool:
    return reference.startswith(("/", "http://", "https://"))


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
        linked[name] = node.model_copy(update={"tools": tuple(tools.values()), "args": args})
    return linked


def check_roles(nodes: Mapping[str, NodeSpec], front: str, checker: Checker) -> None:
    called = {callee for node in nodes.values() for callee in node.callees}
    for node in nodes.values():
        if node.name == front and not node.is_agent:
            checker.error(node.source, "the front man must be an agent, without 'class' or 'toolbox'")
        if node.name == front and node.hitl_config.gates:
            checker.error(
                node.source.at("hitl_config"), "no one calls the front man, so put this on its tools"
            )
        if node.is_agent and not node.instructions.strip():
            checker.error(node.source.at("instructions"), "an agent needs 'instructions'")
        if node.is_agent and node.name in called and not node.function.description.strip():
            checker.error(node.source, "an agent that is called needs a 'description'")


def check_checkpointers(
    nodes: Mapping[str, NodeSpec], outer: Sequence[MiddlewareSpec], checker: Checker
) -> None:
    for node in nodes.values():
        for later in [each.checkpointer for each in (*outer, *node.middleware) if each.checkpointer][1:]:
            checker.warn(later.source, "only an agent's first checkpointer is used")


def check_reach(nodes: Mapping[str, NodeSpec], front: str, checker: Checker) -> None:
    reached, waiting = {front}, [front]
    while waiting:
        fresh = {callee for callee in nodes[waiting.pop()].callees if callee in nodes} - reached
        reached |= fresh
        waiting += fresh
    for node in nodes.values():
        if node.name not in reached:
            checker.error(node.source, f"it is unreachable: no chain of tools leads here from '{front}'")
