"""Compiles a network that a model may have written. It gets no power that the registry has not used.

Only a class knows what an argument means, or what leaving one out does. So a spec can only repeat one of
the registry's uses: the same code, model or address, in the same role, with the same arguments.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from neuro_net.config.graph import is_external, reached
from neuro_net.config.network import parse_network
from neuro_net.config.schema import McpSpec, MiddlewareSpec, NodeSpec
from neuro_net.context import ANONYMOUS, Caller
from neuro_net.errors import ConfigError
from neuro_net.events import Json
from neuro_net.runtime.compiler import compile_network
from neuro_net.runtime.importing import ImportFailure, import_object
from neuro_net.runtime.models.choices import FROM_REQUEST
from neuro_net.runtime.models.managed import ManagedModel
from neuro_net.runtime.models.providers import PROVIDERS
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.service.catalog import Catalog, errors_in

_TUNING = {
    *("temperature", "top_p", "top_k", "max_tokens", "seed", "stop", "presence_penalty", "frequency_penalty"),
    *(
        "reasoning",
        "reasoning_effort",
        "thinking",
        "effort",
        "verbosity",
        "use_responses_api",
        "stream_usage",
    ),
}
_ALWAYS_ALLOWED = {
    "neuro_net.middleware.PolicyMiddleware:note",
    *(f"neuro_net.middleware.BudgetMiddleware:max_{each}" for each in ("model_calls", "tokens", "cost")),
}
_ADVICE = "which neither the registry nor --reservations-allow names"
_LEFT_OUT = object()


class _Use(NamedTuple):
    role: str
    name: str
    args: Json


def compile_untrusted(
    name: str, data: Any, peers: Collection[str], catalog: Catalog, caller: Caller = ANONYMOUS
) -> CompiledNetwork:
    """`peers` are other reservations that it may call. Raises ConfigError."""
    loaded = parse_network(name, data)
    if (spec := loaded.spec) is None or errors_in(loaded.problems):
        raise ConfigError(*errors_in(loaded.problems))
    if spec.llm_info_file or spec.toolbox_info_file:
        raise ConfigError("a reserved network cannot read an llm_info_file or a toolbox_info_file")
    middleware = [*spec.middleware, *(each for node in spec.nodes for each in node.middleware)]
    if any(each.checkpointer for each in middleware):
        raise ConfigError("a reserved network cannot have a checkpointer, whose data would outlive it")
    trusted, models = _Trusted(catalog, caller), catalog.project.models
    # Before compiling, which imports and constructs.
    uses = [*_middleware_uses(spec.middleware)]
    for node in spec.nodes:
        uses += [*_code_uses(node), *_outside_uses(node)]
        uses += _model_uses(models.get(node.llm_config)) if node.llm_config else ()
    trusted.check(uses)
    networks = {*catalog.project.networks, *peers}
    project = replace(catalog.project, networks=networks, find_class=trusted.find_class)
    nodes = tuple(map(trusted.with_guards, spec.nodes))
    network = compile_network(spec.model_copy(update={"nodes": nodes}), project)
    # The default model, and those that read conditions, show only now.
    trusted.check(use for agent in network.agents.values() for use in _model_uses(agent.model))
    return network


class _Trusted:
    """What the registry lends to one caller's reservations."""

    def __init__(self, catalog: Catalog, caller: Caller) -> None:
        project = catalog.project
        self._networks = [each for each in catalog.networks.values() if each]
        self._allowed = {each.strip() for each in project.settings.reservations_allow.split(",")} - {""}
        entries = project.toolbox.entries
        self._importable = self._allowed | {entries[each].get("class") for each in self._allowed & {*entries}}
        self._classes: dict[str, Any] = {}
        self._uses: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
        for provider in self._allowed & PROVIDERS.keys():
            self._lend(_model_uses(project.models.get({"class": provider})))
        for network, nodes in _within_reach(catalog, caller):
            self._classes = network.classes | self._classes
            # A path is looked for beneath its network's own folder, so it can name several classes.
            hidden = {path for path, found in network.classes.items() if self._classes[path] is not found}
            self._lend(use for use in _lent_by(network, nodes, caller) if use.name not in hidden)

    def _lend(self, uses: Iterable[_Use]) -> None:
        for use in uses:
            self._uses[use.role, use.name].append(use.args)

    def check(self, uses: Iterable[_Use]) -> None:
        if objections := dict.fromkeys(filter(None, map(self._objection, uses))):
            raise ConfigError(*objections)

    def _objection(self, use: _Use) -> str | None:
        known = self._uses[use.role, use.name]
        if use.name in self._allowed and use.name not in PROVIDERS:
            known = [*known, {}]
        what = f"the {use.role} {use.name[:200]!r}"
        if not known:
            return f"it uses {what}, {_ADVICE}"
        if changed := min((self._changes(use, args) for args in known), key=len):
            listed = ", ".join(f"'{key[:80]}'" for key in changed)
            return (
                f"it must set {listed} of {what} as the registry does, unless --reservations-allow frees it"
            )
        return None

    def _changes(self, use: _Use, known: Json) -> list[str]:
        def is_fine(key: str) -> bool:
            value, freeing = use.args.get(key, _LEFT_OUT), f"{use.name}:{key}"
            is_allowed_url = isinstance(value, str) and "://" in value and value in self._allowed
            is_free = freeing in self._allowed or freeing in _ALWAYS_ALLOWED
            return is_free or is_allowed_url or bool(value == known.get(key, _LEFT_OUT))

        return [key for key in use.args | known if not is_fine(key)]

    def find_class(self, path: str) -> Any:
        if path in self._classes:
            return self._classes[path]
        if path in self._importable:
            return import_object(path)
        raise ImportFailure(f"it uses the class '{path}', {_ADVICE}")

    def with_guards(self, node: NodeSpec) -> NodeSpec:
        """A tool keeps the guards that any network of the registry puts on it."""
        path = node.class_path or node.graph or ""
        if not (path or node.toolbox):
            return node
        target, gate, scopes = self._classes.get(path, _LEFT_OUT), node.hitl_config, [*node.required_scopes]
        for network in self._networks:
            for other in network.spec.nodes:
                same_code = network.classes.get(other.class_path or other.graph or "") is target
                if same_code or (node.toolbox and other.toolbox == node.toolbox):
                    gate = other.hitl_config if other.hitl_config.gates else gate
                    scopes += other.required_scopes
        return node.model_copy(update={"hitl_config": gate, "required_scopes": (*dict.fromkeys(scopes),)})


def _within_reach(catalog: Catalog, caller: Caller) -> Iterator[tuple[CompiledNetwork, list[NodeSpec]]]:
    """The nodes that the caller's own turns can come to, by network."""
    names = [name for name in catalog.served if caller.may(f"agents:{name}:run")]
    parts = {f"/{name}" for name, each in catalog.served.items() if not each.entry.public}
    for name in names:
        if network := catalog.networks[name]:
            ways = {node.name: node.callees for node in network.spec.nodes if _lets_pass(node, caller)}
            found = reached(network.spec.entry_point, defaultdict(tuple, ways).__getitem__)
            names += [each[1:] for each in sorted(found & parts) if each[1:] not in names]
            yield network, [node for node in network.spec.nodes if node.name in found]


def _lets_pass(node: NodeSpec, caller: Caller) -> bool:
    """A gate or a scope on a node also guards all that it leads to."""
    return not node.hitl_config.gates and all(map(caller.may, node.required_scopes))


def _lent_by(network: CompiledNetwork, nodes: list[NodeSpec], caller: Caller) -> Iterator[_Use]:
    yield from _middleware_uses(network.spec.middleware)
    called = {entry for node in nodes for entry in node.tools if isinstance(entry, str)}
    for node in nodes:
        if agent := network.agents.get(node.name):
            yield from _model_uses(agent.model)
        if node.inputs and node.name not in called:  # No model may choose this step's arguments.
            continue
        if not (node.toolbox and network.spec.toolbox_info_file):  # The spec would get the server's entry.
            yield from _code_uses(node)
        if _lets_pass(node, caller):
            yield from _outside_uses(node)


def _middleware_uses(entries: Iterable[MiddlewareSpec]) -> Iterator[_Use]:
    return (_Use("middleware", each.class_path, each.args) for each in entries)


def _code_uses(node: NodeSpec) -> Iterator[_Use]:
    yield from _middleware_uses(node.middleware)
    if not node.is_agent:  # Its parameters are what a model can pass to the code.
        schema = {"function.parameters": node.function.parameters or _LEFT_OUT}
        role, name = ("toolbox entry", node.toolbox) if node.toolbox else ("tool", node.class_path or "")
        yield _Use(role, name, node.args | schema)
    if node.graph:
        yield _Use("graph", node.graph, {})
    if node.structured_output and node.structured_output.class_path:
        yield _Use("output class", node.structured_output.class_path, {})


def _outside_uses(node: NodeSpec) -> Iterator[_Use]:
    for entry in node.tools:
        if isinstance(entry, McpSpec):
            role, name = ("address", entry.url) if entry.url else ("program", entry.command or "")
            yield _Use(role, name, entry.model_dump(include={"args", "env", "tools"}, exclude_defaults=True))
        elif is_external(entry) and not entry.startswith("/"):
            yield _Use("address", entry, {})


def _model_uses(model: ManagedModel) -> Iterator[_Use]:
    """With the environment filled in, since a key and the address that it goes to belong together."""
    for choice in (each.choice for group in model.route.groups for each in group):
        given = choice.args | dict.fromkeys(choice.from_request, FROM_REQUEST)
        args = {key: each for key, each in given.items() if key not in _TUNING}
        if choice.provider:
            yield _Use("model provider", choice.provider.name, args)
        else:  # To such a class, a model's name may be a path.
            yield _Use("model class", choice.class_path, args | {"model_name": choice.model or _LEFT_OUT})
        yield from (
            _Use("provider tool", str(each.get("type")), each) for each in choice.common.provider_tools
        )
