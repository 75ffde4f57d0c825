"""Ready-made tools that a node takes by name. An entry is checked and imported only when a node names it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from neuro_net.config.checker import Checker
from neuro_net.config.documents import read_document
from neuro_net.config.inheritance import merge
from neuro_net.config.parameters import read_parameters
from neuro_net.config.schema import FunctionSpec, NodeSpec
from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, did_you_mean
from neuro_net.events import Json

BUILT_IN: Json = {
    "calculator": {"class": "neuro_net.toolbox.calculator.calculator"},
    "fetch_page": {"class": "neuro_net.toolbox.fetch_page.FetchPage"},
    "get_current_date_time": {"class": "neuro_net.toolbox.date_time.get_current_date_time"},
    "web_search": {
        "class": "neuro_net.toolbox.web_search.web_search",
        "args": {"region": "us-en", "safesearch": "moderate", "backend": "auto"},
    },
}
_KEYS = ("class", "description", "parameters", "args", "display_as", "base_tool_info_url")


@dataclass(frozen=True, slots=True)
class Toolbox:
    entries: Json
    source: Source

    @classmethod
    def load(cls, file: Path | None, root: Path) -> Self:
        """The built-in entries, with a user's file over them. Raises ConfigError."""
        if file is None:
            return cls(BUILT_IN, Source())
        document = read_document(file, root)
        if not isinstance(document.data, dict):
            raise document.source.error("a toolbox file should map names to entries")
        # Plain values at the top hold text for substitutions.
        own = {name: entry for name, entry in document.data.items() if isinstance(entry, dict)}
        # A built-in's args would not suit another class.
        kept = {name: entry for name, entry in BUILT_IN.items() if "class" not in own.get(name, ())}
        return cls(*merge(kept, Source(), own, document.source))

    def expand(self, node: NodeSpec) -> NodeSpec:
        """Return the node with its entry's `class`, `function` and `args`. Raises ConfigError."""
        name, named = node.toolbox or "", node.source.at("toolbox")
        if name not in self.entries:
            hint = did_you_mean(name, self.entries) or f"; the entries are {', '.join(sorted(self.entries))}"
            raise named.error(f"there is no toolbox entry '{name}'{hint}")
        checker, place = Checker(), self.source.at(name).about(f"toolbox entry '{name}'")
        entry = checker.block(self.entries[name], place, "the entry", _KEYS, closed=False)
        if not isinstance(entry.get("class"), str):
            checker.error(place.at("class"), "it needs a 'class', as a dotted path")
        parameters = read_foreign_parameters(entry.get("parameters"), place.at("parameters"), checker)
        function = checker.build(FunctionSpec, entry | {"parameters": parameters}, place)
        defaults = checker.object(entry.get("args"), place.at("args"), "'args'")
        if checker.errors or not function:
            raise ConfigError(*(each for each in checker.problems if not each.warning))
        args, args_source = merge(defaults, place.at("args"), node.args, node.source.at("args"))
        described = {
            "description": node.function.description or function.description,
            "parameters": node.function.parameters or function.parameters,
        }
        return node.model_copy(
            update={
                "class_path": entry["class"],
                "function": node.function.model_copy(update=described),
                "args": args,
                "source": node.source.holding({"class": named, "args": args_source}),
            }
        )


def read_foreign_parameters(value: Any, source: Source, checker: Checker) -> Json | None:
    """For a schema that the network's author did not write: a stray name in `required` is passed over."""
    match value:
        case {"required": list(required), "properties": dict(properties)}:
            value = value | {"required": [name for name in required if str(name) in properties]}
    return read_parameters(value, source, checker)


def constructor_of(kind: type) -> Callable[..., Any]:
    """Many LangChain toolkits get their tools only from a factory such as `from_jira_api_wrapper`."""
    factories = (name for name in dir(kind) if re.fullmatch(r"from\w*_api_wrapper", name))
    return next((getattr(kind, name) for name in factories), kind)
