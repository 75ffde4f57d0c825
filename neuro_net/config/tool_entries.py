"""Turns tool entries that are objects, and toolbox names used bare, into ordinary nodes and references."""

from typing import Any

from neuro_net.config.checker import Checker
from neuro_net.config.graph import is_external
from neuro_net.config.inheritance import merge
from neuro_net.config.nodes import written_name
from neuro_net.config.source import Source
from neuro_net.config.values import flag, listed
from neuro_net.events import Json

Written = list[tuple[Any, Source]]

_OPTIONS = ("config", "hitl_config", "required_scopes", "return_direct", "mode")
ENTRY_KEYS = ("name", "tool_type", "enabled", *_OPTIONS)


class ToolEntries:
    """An entry with options is a node of its own, so they apply to that one agent's use of the tool."""

    def __init__(self, written: Written, checker: Checker, *, takes_bare_names: bool) -> None:
        self.spare: set[str] = set()
        """Nodes that may be unreachable: an entry is disabled, or uses a copy."""
        self.tool_names: dict[str, str] = {}
        """What models call each copy."""
        self._checker = checker
        self._takes_bare_names = takes_bare_names
        self._declared: dict[str, tuple[Json, Source]] = {
            name: (node, place)
            for node, place in written
            if isinstance(node, dict)
            for name in (node.get("name"), written_name(node))
            if isinstance(name, str)
        }
        self._added: dict[str, tuple[Json, Source]] = {}
        self._copied: dict[str, str] = {}
        self._bare = {each for node, _ in written for each in _entries(node) if isinstance(each, str)}
        self.nodes: Written = [self._expanded(node, place) for node, place in written]
        # A copy of an agent calls what the original does.
        tools = {id(old): _entries(new) for (old, _), (new, _) in zip(written, self.nodes, strict=True)}
        for name, kind in self._copied.items():
            if kind in self._declared and (entries := tools[id(self._declared[kind][0])]):
                self._added[name][0]["tools"] = entries
        self.nodes += self._added.values()

    def _expanded(self, node: Any, source: Source) -> tuple[Any, Source]:
        if not (entries := _entries(node)):
            return node, source
        places = [source.at("tools", index) for index in range(len(entries))]
        found = [
            (self._reference(node, each, place), place) for each, place in zip(entries, places, strict=True)
        ]
        kept = [(each, place) for each, place in found if each is not _DISABLED]
        tools = source.at("tools").holding(dict(enumerate(place for _, place in kept)))
        return node | {"tools": [each for each, _ in kept]}, source.holding({"tools": tools})

    def _reference(self, agent: Json, entry: Any, source: Source) -> Any:
        if isinstance(entry, str):
            is_known = entry in self._declared or entry in self._added or is_external(entry)
            if not is_known and (self._takes_bare_names or "agent_type" in agent):
                self._added[entry] = {"name": entry, "toolbox": entry}, source
            return entry
        if not isinstance(entry, dict) or not entry.keys().isdisjoint(("url", "command")):
            return entry
        block = self._checker.block(entry, source, "a tool entry", ENTRY_KEYS)
        name = block.get("name", block.get("tool_type"))
        kind, enabled = block.get("tool_type", name), flag(block.get("enabled", True))
        if not (isinstance(name, str) and isinstance(kind, str) and isinstance(enabled, bool)):
            self._checker.error(source, "a tool entry needs a 'name' as text, and 'enabled' is true or false")
            return _DISABLED
        self.spare.add(kind.replace("/", "_"))
        if not enabled:
            return _DISABLED
        options = {key: block[key] for key in _OPTIONS if block.get(key, {}) != {}}
        if name == kind and not options and (kind in self._declared or is_external(kind)):
            return kind
        if is_external(kind):
            self._checker.error(source, "to give it options, make it a node: { name = ..., network = ... }")
            return _DISABLED
        return self._copy(str(written_name(agent)), name, kind, options, source)

    def _copy(self, agent: str, name: str, kind: str, options: Json, source: Source) -> str:
        base, base_source = self._declared.get(kind) or ({"toolbox": kind}, source)
        if "config" in options:
            key = "config" if "tool_type" in base else "args"
            options[key], source = options.pop("config"), source.holding({key: source.at("config")})
        node, source = merge(base, base_source, options, source)
        unique = name
        while unique in self._declared or unique in self._added or unique in self._bare:
            unique = f"{agent}-{unique}".replace("/", "_")
            self.tool_names[unique] = name
        if isinstance(function := node.get("function"), dict):
            node["function"] = {key: each for key, each in function.items() if key != "name"}
        self._added[unique] = _with_guards_of(base, node) | {"name": unique}, source
        self._copied[unique] = kind
        return unique


_DISABLED = object()


def _entries(node: Any) -> list[Any]:
    tools = node.get("tools") if isinstance(node, dict) else None
    return tools if isinstance(tools, list) else []


def _with_guards_of(base: Json, node: Json) -> Json:
    """An entry can add to a node's scopes, and cannot lift its mandate."""
    match base.get("hitl_config"), node.get("hitl_config"):
        case {"mandate_human_approval": mandate}, dict(own) if flag(mandate):
            node["hitl_config"] = own | {"mandate_human_approval": mandate}
    match listed(base.get("required_scopes")), listed(node.get("required_scopes")):
        case list(inherited), list(added):
            node["required_scopes"] = inherited + [each for each in added if each not in inherited]
    return node
