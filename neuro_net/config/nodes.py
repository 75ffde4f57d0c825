"""Reads one node, or one list of middleware, into its spec."""

import re
from typing import Any

from neuro_net.config.agent_keys import ALIAS_KEYS, read_agent_keys, resolve_aliases
from neuro_net.config.checker import GUARDS, Checker, Model, keys_of, resembled
from neuro_net.config.graph import is_external
from neuro_net.config.inheritance import inheritable_llm_config, merge, merge_sly_data_schemas
from neuro_net.config.limits import Budget
from neuro_net.config.parameters import read_parameters
from neuro_net.config.schema import (
    Allow,
    Crossing,
    FunctionSpec,
    HitlSpec,
    McpSpec,
    MiddlewareSpec,
    NodeSpec,
    ObjectSpec,
)
from neuro_net.config.shorthand import SHORTHAND_KEYS, expand_shorthand
from neuro_net.config.source import Source
from neuro_net.events import Json

_INHERITED = (
    "max_steps",
    "max_attempts",
    "max_execution_seconds",
    "error_formatter",
    "error_fragments",
    "max_message_history",
)
DEFAULT_KEYS = (*_INHERITED, "llm_config", "max_iterations", "verbose", "sly_data_schema", *SHORTHAND_KEYS)
"""The keys that may be set at the top of a file as well as on a node."""

NODE_KEYS = tuple(dict.fromkeys((*keys_of(NodeSpec), "description", *DEFAULT_KEYS, *ALIAS_KEYS)))
_REACT_ITERATIONS = 10
_CROSSINGS = ("to_upstream", "to_downstream", "from_downstream", "to_tracing")


def written_name(node: Any) -> Any:
    """A node's name as its callers write it; `function.name` overrides `name`."""
    if not isinstance(node, dict):
        return None
    function = node.get("function")
    return (isinstance(function, dict) and function.get("name")) or node.get("name")


class NodeReader:
    def __init__(self, top: Json, source: Source, checker: Checker) -> None:
        self._checker = checker
        self._top = top
        self._budget = Budget()
        self.llm_config = self._own_llm_config(top, source)
        self._sly_data_schema = checker.object(
            top.get("sly_data_schema"), source.at("sly_data_schema"), "'sly_data_schema'"
        )
        # Checked once here, so that a wrong default is one problem and not one for each agent.
        top, self._source = _with_max_steps(top, source)
        given = {key: top[key] for key in _INHERITED if key in top}
        valid = checker.build(NodeSpec, {"name": "defaults", **given}, self._source)
        self._defaults = valid.model_dump(include=valid.model_fields_set - {"name"}) if valid else {}

    def read(self, value: Any, source: Source, *, front: bool) -> NodeSpec | None:
        checker = self._checker
        name = written_name(value)
        if not isinstance(value, dict):
            checker.error(source, "an agent or a tool should be an object with a name")
            return None
        is_agent = all(value.get(key) is None for key in ("class", "toolbox", "tool_type"))
        kind = "agent" if is_agent else "tool"
        source = source.about(f"{kind} {name!r}" if isinstance(name, str) else f"an unnamed {kind}")
        value, source = resolve_aliases(value, source, checker)
        node = checker.block(value, source, f"the {kind}", NODE_KEYS, closed=False)
        own_parts = read_agent_keys(node, source, checker, is_agent=is_agent)
        if node.get("agent_type") == "react_agent":
            node.setdefault("max_iterations", _REACT_ITERATIONS)
        self._check_guards(node, source, is_agent)
        if "toolbox" in node and node.pop("class", None):
            checker.warn(source.at("class"), "'class' is ignored beside 'toolbox'")
        if isinstance(name, str) and not re.fullmatch(r"[A-Za-z0-9_/-]+", name):
            checker.error(source.at("name"), "a name may hold only letters from A to Z, digits, '_' and '-'")
        if name is not None:
            node["name"] = name.replace("/", "_") if isinstance(name, str) else name

        self._budget.spend(
            source, values=len(self.llm_config) + len(self._defaults.get("error_fragments", ()))
        )
        llm_config, llm_source = self._merged_llm_config(node, source)
        inherited = {key: self._source.at(key) for key in self._defaults if key not in node}
        source = source.holding(inherited | {"llm_config": llm_source})
        is_network = self._refer_to_network(node, source)
        parts = own_parts | {
            "function": self._function(node, source, front),
            "tools": self._tools(node.get("tools"), source.at("tools")),
            "allow": _read_allow(node.get("allow"), source.at("allow"), checker),
            "middleware": (
                *read_middleware(node.get("middleware"), source.at("middleware"), checker),
                *(
                    expand_shorthand(node, source, self._top, self._source)
                    if is_agent and not is_network
                    else ()
                ),
            ),
            "hitl_config": read_block(HitlSpec, node, "hitl_config", source, checker) or HitlSpec(),
            "llm_config": llm_config,
        }
        spec = checker.build(NodeSpec, self._defaults | node | parts, source)
        # Without its class a tool would pass for an agent.
        return spec if spec and spec.is_agent == is_agent else None

    def _refer_to_network(self, node: Json, source: Source) -> bool:
        """A node that stands for a network has it as its one tool."""
        if "network" not in node:
            return False
        if isinstance(node["network"], str) and is_external(node["network"]):
            node["tools"] = [node["network"]]
        else:
            self._checker.error(source.at("network"), "'network' should be \"/name\" or a URL")
        return True

    def _check_guards(self, node: Json, source: Source, is_agent: bool) -> None:
        if not is_agent and node.pop("middleware", None):
            message = "'middleware' would never run on a tool; list it on the agents that call this one"
            self._checker.error(source.at("middleware"), message)
        for key in ("function", "metadata", "args") if is_agent else ("function", "metadata"):
            check_for_stray_middleware(node.get(key), source.at(key), key, self._checker)

    def _own_llm_config(self, owner: Json, source: Source) -> Json:
        config, place = owner.get("llm_config"), source.at("llm_config")
        if not isinstance(config, dict):
            return self._checker.object(config, place, "'llm_config'")
        check_for_stray_middleware(config, place, "llm_config", self._checker)
        for key in config:
            if resembled(key, GUARDS):
                self._checker.error(place.at(key), f"'{key}' would have no effect in 'llm_config'")
        # A null stays, since it unsets an inherited value.
        return {key: value for key, value in config.items() if not resembled(key, GUARDS)}

    def _merged_llm_config(self, node: Json, source: Source) -> tuple[Json, Source]:
        own = self._own_llm_config(node, source)
        top_source = self._source.at("llm_config")
        own_source = source.at("llm_config") if own or not self.llm_config else top_source
        return merge(inheritable_llm_config(self.llm_config, own), top_source, own, own_source)

    def _function(self, node: Json, source: Source, front: bool) -> FunctionSpec:
        checker, place = self._checker, source.at("function")
        function = checker.block(
            node.get("function"), place, "'function'", (*keys_of(FunctionSpec), "name"), closed=False
        )
        if "description" in node:  # It wins, since `function` is often shared by many agents.
            function["description"] = node["description"]
            place = place.holding({"description": source.at("description")})
        function["parameters"] = read_parameters(function.get("parameters"), place.at("parameters"), checker)
        spec = checker.build(FunctionSpec, function, place, "function.") or FunctionSpec()
        own = checker.object(node.get("sly_data_schema"), source.at("sly_data_schema"), "'sly_data_schema'")
        if under := merge_sly_data_schemas(self._sly_data_schema if front else {}, own):
            schema = merge_sly_data_schemas(under, spec.sly_data_schema or {})
            return spec.model_copy(update={"sly_data_schema": schema})
        return spec

    def _tools(self, value: Any, source: Source) -> list[str | McpSpec]:
        tools: list[str | McpSpec] = []
        for tool, place in self._checker.items(value, source, "'tools'"):
            if isinstance(tool, str):
                tools.append(tool)
            elif isinstance(tool, dict) and ("url" in tool) != ("command" in tool):
                server = self._checker.block(tool, place, "an MCP server", keys_of(McpSpec))
                tools += filter(None, [self._checker.build(McpSpec, server, place)])
            else:
                self._checker.error(
                    place,
                    "a tool should be a name, an object with one, or an MCP server with 'url' or 'command'",
                )
        return tools


def _with_max_steps(data: Json, source: Source) -> tuple[Json, Source]:
    """At the top of a file, `max_iterations` is neuro-san's older name for `max_steps`."""
    if "max_steps" in data or "max_iterations" not in data:
        return data, source
    return data | {"max_steps": data["max_iterations"]}, source.holding(
        {"max_steps": source.at("max_iterations")}
    )


def check_for_stray_middleware(value: Any, source: Source, block: str, checker: Checker) -> None:
    """A misplaced brace can leave a list of middleware inside free-form data, where nothing would read it."""
    if not isinstance(value, dict | list):
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        lists_classes = isinstance(inner, list) and any(isinstance(e, dict) and "class" in e for e in inner)
        if lists_classes and resembled(str(key), ("middleware",)):
            checker.error(source.at(key), f"'{key}' would have no effect in '{block}'")
        elif isinstance(inner, dict | list):
            check_for_stray_middleware(inner, source.at(key), block, checker)


def read_middleware(value: Any, source: Source, checker: Checker) -> tuple[MiddlewareSpec, ...]:
    specs = []
    for written, place in checker.items(value, source, "'middleware'"):
        if not isinstance(written, dict):
            checker.error(place, "a middleware entry should be an object, such as { class = module.Name }")
            continue
        entry = checker.block(written, place, "a middleware entry", keys_of(MiddlewareSpec))
        entry["allow"] = _read_allow(entry.get("allow"), place.at("allow"), checker)
        entry["checkpointer"] = read_block(ObjectSpec, entry, "checkpointer", place, checker)
        if spec := checker.build(MiddlewareSpec, entry, place):
            specs.append(spec)
    return tuple(specs)


def read_block(model: type[Model], owner: Json, key: str, source: Source, checker: Checker) -> Model | None:
    """Read an optional object in which any unknown key is an error."""
    if owner.get(key) is None:
        return None
    block = checker.block(owner[key], source.at(key), f"'{key}'", keys_of(model))
    return checker.build(model, block, source.at(key), f"{key}.")


def _read_allow(value: Any, source: Source, checker: Checker) -> Allow:
    allow = checker.block(value, source, "'allow'", (*keys_of(Allow), "sly_data"))
    for name in _CROSSINGS:
        place = source.at(name)
        crossing = checker.block(
            allow.pop(name, None), place, f"'allow.{name}'", (*keys_of(Crossing), "reporting")
        )
        if "reporting" in crossing and "messages" not in crossing:
            crossing["messages"], place = (
                crossing["reporting"],
                place.holding({"messages": place.at("reporting")}),
            )
        if name == "to_downstream" and "sly_data" in allow and "sly_data" not in crossing:
            crossing["sly_data"], place = (
                allow["sly_data"],
                place.holding({"sly_data": source.at("sly_data")}),
            )
        if crossing:
            allow[name] = checker.build(Crossing, crossing, place, f"allow.{name}.")
    return checker.build(Allow, allow, source, "allow.") or Allow()
