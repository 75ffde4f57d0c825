"""Compiles a network that a model may have written. It gets no power that the registry has not used."""

import os
import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from neuro_net.config.graph import is_external
from neuro_net.config.network import parse_network
from neuro_net.config.schema import McpSpec, NetworkSpec, NodeSpec
from neuro_net.errors import ConfigError, Problem
from neuro_net.runtime.compiler import compile_network
from neuro_net.runtime.importing import ImportFailure, import_object
from neuro_net.runtime.models.choices import MODEL_KEYS
from neuro_net.runtime.models.providers import PROVIDERS
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.service.catalog import Catalog, errors_in

# Arguments with such names lead to files, programs, hosts or keys, whatever their values look like.
_REACHING = re.compile(
    r"(?:^|_)(?:path|file|dir|directory|folder|root|source|bases|url|uri|host|base|endpoint|proxy|region|profile"
    r"|command|env|storage|key|credential|header|private|checkpointer)s?(?:_|$)"
)
_LOCATION = re.compile(r"\s*(?:[A-Za-z][\w+.-]*://|[/~\\]|\.\.?[/\\]|[A-Za-z]:[/\\])")
_DOTTED = re.compile(r"([A-Za-z_]\w*)(?:[.:]\w+)+")
_ADVICE = "which neither the registry nor --reservations-allow names"


def compile_untrusted(name: str, data: Any, peers: Collection[str], catalog: Catalog) -> CompiledNetwork:
    """`peers` are other reservations that it may call. Raises ConfigError."""
    loaded = parse_network(name, data)
    if loaded.spec is None or errors_in(loaded.problems):
        raise ConfigError(*errors_in(loaded.problems))
    trusted = _Trusted(catalog)
    if problems := list(trusted.objections(loaded.spec)):
        raise ConfigError(*problems)
    nodes = tuple(trusted.with_guards(node) for node in loaded.spec.nodes)
    models = catalog.project.models.view()
    project = replace(
        catalog.project,
        models=models,
        networks={*catalog.project.networks, *peers},
        find_class=trusted.find_class,
    )
    network = compile_network(loaded.spec.model_copy(update={"nodes": nodes}), project)
    if foreign := models.providers() - trusted.providers:
        raise ConfigError(*(f"it uses the model provider '{each}', {_ADVICE}" for each in sorted(foreign)))
    return network


class _Trusted:
    """What the registry's own networks use."""

    def __init__(self, catalog: Catalog) -> None:
        networks = [each.network for each in catalog.served.values() if each.network]
        self._root = catalog.project.root
        self._allowed = {each.strip() for each in catalog.project.settings.reservations_allow.split(",")} - {
            ""
        }
        self._nodes = [node for each in networks for node in each.spec.nodes]
        self._classes = {path: found for each in networks for path, found in each.classes.items()}
        self._values = {pair for each in networks for pair in _values_of(each.spec)}
        self._entries = [entry for node in self._nodes for entry in node.tools]
        self.providers = self._allowed.union(*(each.models.providers() for each in networks))

    def find_class(self, path: str) -> Any:
        if path in self._classes:
            return self._classes[path]
        if path in self._allowed:
            return import_object(path)
        raise ImportFailure(f"it uses the class '{path}', {_ADVICE}")

    def objections(self, spec: NetworkSpec) -> Iterator[Problem]:
        if spec.llm_info_file or spec.toolbox_info_file:
            yield Problem("a reserved network cannot read an llm_info_file or a toolbox_info_file")
        for key, value in dict.fromkeys(_values_of(spec)):
            if (
                (key, value) not in self._values
                and value not in self._allowed
                and self._reaches_out(key, value)
            ):
                yield Problem(f"it sets '{key}' to {str(value)[:80]!r}, {_ADVICE}")
        for node in spec.nodes:
            for entry in node.tools:
                address = entry.url if isinstance(entry, McpSpec) else entry
                is_outside = isinstance(entry, McpSpec) or (is_external(entry) and not entry.startswith("/"))
                if is_outside and entry not in self._entries and address not in self._allowed:
                    yield node.source.problem(f"it uses {address or 'a program'} as a tool, {_ADVICE}")

    def _reaches_out(self, key: str, value: Any) -> bool:
        if key == "class":
            return value not in PROVIDERS
        if key == "toolbox" or _REACHING.search(key.lower()):
            return True
        if not (value and isinstance(value, str)):
            return False
        if (
            key not in MODEL_KEYS
            and (code := _DOTTED.fullmatch(value))
            and (code[1] in sys.modules or find_spec(code[1]))
        ):
            return True
        return bool(_LOCATION.match(value)) or os.path.exists(self._root / value)  # noqa: PTH110 - never raises

    def with_guards(self, node: NodeSpec) -> NodeSpec:
        """A tool keeps the guards that the registry puts on it."""
        target = self._classes.get(node.class_path or node.graph or "")
        for other in self._nodes:
            same_class = (
                target is not None and self._classes.get(other.class_path or other.graph or "") is target
            )
            if same_class or (node.toolbox and other.toolbox == node.toolbox):
                node = (
                    node.model_copy(update={"hitl_config": other.hitl_config})
                    if other.hitl_config.gates
                    else node
                )
                scopes = dict.fromkeys((*node.required_scopes, *other.required_scopes))
                node = node.model_copy(update={"required_scopes": tuple(scopes)})
        return node


def _values_of(spec: NetworkSpec) -> Iterator[tuple[str, Any]]:
    """Each plain value that reaches a constructor, with the key that it stands under."""
    for entry in (*spec.middleware, *(each for node in spec.nodes for each in node.middleware)):
        yield from _leaves("", entry.args)
        if entry.checkpointer:
            yield "checkpointer", repr(entry.checkpointer)
    for node in spec.nodes:
        yield from _leaves("", {key: value for key, value in node.args.items() if key != "tools"})
        yield from _leaves("", node.llm_config)
        if node.toolbox:
            yield "toolbox", node.toolbox


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(f"{key}_{name}" if _REACHING.search(key.lower()) else name, inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _leaves(key, inner)
    else:
        yield key, value
