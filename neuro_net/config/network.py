"""Turns a file or a dict into a network's spec, with every problem found on the way."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neuro_net.config import graph, workflow
from neuro_net.config.checker import GUARDS, UNSUPPORTED_GUARDS, Checker, keys_of, resembled
from neuro_net.config.commondefs import CommonDefs
from neuro_net.config.documents import DocumentError, read_document
from neuro_net.config.limits import Budget
from neuro_net.config.nodes import (
    DEFAULT_KEYS,
    NodeReader,
    check_for_stray_middleware,
    read_block,
    read_middleware,
    written_name,
)
from neuro_net.config.schema import (
    API_VERSION,
    START,
    EdgeSpec,
    MeshSpec,
    MiddlewareSpec,
    NetworkSpec,
    NodeSpec,
)
from neuro_net.config.source import Source
from neuro_net.config.tool_entries import ToolEntries
from neuro_net.errors import ConfigError, Problem, did_you_mean
from neuro_net.events import Json

NODE_LISTS = ("agents", "tools")
_SETTINGS = tuple(key for key in keys_of(NetworkSpec) if key not in ("name", "nodes"))
TOP_KEYS = (*NODE_LISTS, *_SETTINGS, *DEFAULT_KEYS, "commondefs", "description", "api_version")
_NOWHERE = Source()


@dataclass(frozen=True, slots=True)
class Loaded:
    """With any problem but a warning, `spec` holds only what is valid: it may be checked, never served."""

    spec: NetworkSpec | None
    problems: tuple[Problem, ...] = ()
    files: frozenset[Path] = frozenset()


def load_network(name: str, path: Path, root: Path) -> Loaded:
    try:
        document = read_document(path, root)
    except DocumentError as error:
        return Loaded(None, error.problems, error.files)
    checker = Checker(document.warnings)
    return _load(name, document.data, document.source, document.referenced, checker, document.files)


def parse_network(name: str, data: Any, source: Source = _NOWHERE) -> Loaded:
    """Read a network from plain data, touching no file and no environment variable."""
    return _load(name, data, source, (), Checker(), frozenset())


def load_middleware(path: Path, root: Path) -> tuple[MiddlewareSpec, ...]:
    """Read the `middleware` list of a file of its own."""
    document = read_document(path, root)
    checker, source = Checker(), document.source
    top = checker.object(document.data, source, "the file")
    _check_top_keys(top, source, ("middleware",), document.referenced, checker)
    if "middleware" not in top and not checker.errors:
        checker.error(source, "the file has no 'middleware' list")
    specs = read_middleware(top.get("middleware"), source.at("middleware"), checker)
    if checker.errors:
        raise ConfigError(*checker.problems)
    return specs


def _load(
    name: str,
    data: Any,
    source: Source,
    referenced: Collection[str],
    checker: Checker,
    files: frozenset[Path],
) -> Loaded:
    try:
        top = checker.object(Budget().copy(data, source), source, "a network")
        _check_top_keys(top, source, TOP_KEYS, referenced, checker)
        if top.get("api_version", API_VERSION) not in (API_VERSION, "v1"):
            message = f"unknown api_version '{top['api_version']}'; this release reads {API_VERSION}"
            raise source.at("api_version").error(message)
        if "variables" in referenced and top.keys().isdisjoint(("api_version", "architecture", "edges")):
            top.pop("variables", None)  # In a neuro-san file it holds text for substitutions.
        spec = _network(name, top, source, checker)
    except ConfigError as error:
        return Loaded(None, (*checker.problems, *error.problems), files)
    return Loaded(spec, checker.problems, files)


def _check_top_keys(
    top: Json, source: Source, known: Collection[str], referenced: Collection[str], checker: Checker
) -> None:
    """Unknown keys are free here, since they hold text for substitutions."""
    for key in top:
        is_unknown = key not in known and (key not in referenced or key in UNSUPPORTED_GUARDS)
        if is_unknown and not checker.mistaken(key, source, "", known) and resembled(key, GUARDS):
            checker.error(source.at(key), f"'{key}' would have no effect at the top of the file")


def _network(name: str, top: Json, source: Source, checker: Checker) -> NetworkSpec | None:
    definitions = CommonDefs(top.get("commondefs"), source.at("commondefs"), checker)
    lists = {key: definitions.apply(top.get(key), source.at(key)) for key in (*NODE_LISTS, "middleware")}
    middleware = read_middleware(*lists["middleware"], checker)
    written = [item for key in NODE_LISTS for item in checker.items(*lists[key], f"'{key}'")]
    if not written and not checker.errors:
        checker.error(source, "a network needs a list of 'agents' or 'tools'")

    architecture = workflow.architecture_of(top, (node for node, _ in written))
    entries = ToolEntries(written, checker, takes_bare_names=architecture != "tree")
    reader, metadata = NodeReader(top, source, checker), _metadata(top, source, checker)
    nodes, front, edges = _nodes(top, source, entries, reader, architecture, checker)
    graph.check_checkpointers(nodes, middleware, checker)
    if edges and nodes and (description := metadata.get("description")):
        function = nodes[front].function.model_copy(update={"description": description})
        nodes[front] = nodes[front].model_copy(update={"function": function})

    settings = {key: top[key] for key in _SETTINGS if key in top} | {
        "name": name,
        "nodes": tuple(nodes.values()),
        "entry_point": front if front in nodes else next(iter(nodes), ""),
        "middleware": middleware,
        "metadata": metadata,
        "architecture": architecture,
        "edges": edges,
        "variables": workflow.read_variables(top.get("variables"), source.at("variables"), checker),
        "mesh": read_block(MeshSpec, top, "mesh", source, checker),
    }
    spec = checker.build(NetworkSpec, settings, source)
    return spec if nodes else None


def _nodes(
    top: Json, source: Source, entries: ToolEntries, reader: NodeReader, architecture: Any, checker: Checker
) -> tuple[dict[str, NodeSpec], str, list[EdgeSpec]]:
    """Return the valid nodes, the front man's name and the edges."""
    written = [node for node, _ in entries.nodes]
    names, entry_point = _names(written), top.get("entry_point")
    if entry_point is None and architecture == "supervisor":
        supervisors = (node for node in written if isinstance(node, dict) and node.get("supervised_agents"))
        entry_point = _final_name(next(supervisors, None))
    front = _front_man(entry_point, names, source.at("entry_point"), checker)
    errors, edges = checker.errors, []
    if architecture == "workflow":
        edges = workflow.read_edges(top, source, names, front, checker)
        front = next((to for edge in edges if edge.start == START for to in edge.targets), front)
    elif top.get("edges"):
        checker.error(
            source.at("edges"), "'edges' would have no effect, since the architecture is not workflow"
        )
    is_whole = checker.errors == errors
    read = [reader.read(node, place, front=_final_name(node) == front) for node, place in entries.nodes]
    is_whole = is_whole and all(read)  # What an invalid node or edge would lead to is not known.
    nodes = graph.link([node for node in read if node], names, checker)
    for copy in entries.tool_names.keys() & nodes.keys():
        nodes[copy] = nodes[copy].model_copy(update={"tool_name": entries.tool_names[copy]})
    steps = {name for edge in edges for name in (edge.start, *edge.targets)} if is_whole else names
    graph.check_roles(nodes, "" if architecture == "workflow" else front or "", steps, checker)
    if (
        architecture == "supervisor"
        and front in nodes
        and not (nodes[front].supervised_agents or checker.errors)
    ):
        checker.error(nodes[front].source, "the front man of a supervisor network needs 'supervised_agents'")
    if architecture == "workflow" and nodes:
        if is_whole:
            workflow.check_edges(nodes, edges, checker)
        nodes = workflow.with_workflow(nodes, edges, reader.llm_config, source)
        front = next(iter(nodes))
    if front in nodes and is_whole:
        graph.check_reach(nodes, front, entries.spare, checker)
    return nodes, front or "", edges


def _final_name(node: Any) -> str | None:
    name = written_name(node)
    return name.replace("/", "_") if isinstance(name, str) else None


def _names(nodes: list[Any]) -> dict[str, str]:
    """Each way to write a node's name, with the name that its spec has."""
    named = [(node, name) for node in nodes if (name := _final_name(node)) is not None]
    overridden = {node["name"]: name for node, name in named if isinstance(node.get("name"), str)}
    final = {name: name for _, name in named}
    return final | overridden | {written_name(node): name for node, name in named} | final


def _front_man(entry_point: Any, names: dict[str, str], source: Source, checker: Checker) -> str | None:
    if entry_point is None:
        return next(iter(names), None)
    if not isinstance(entry_point, str):
        checker.error(source, "'entry_point' should be the name of an agent")
        return None
    if entry_point not in names:
        checker.error(source, f"unknown entry_point '{entry_point}'{did_you_mean(entry_point, names)}")
    return names.get(entry_point)


def _metadata(top: Json, source: Source, checker: Checker) -> Json:
    place = source.at("metadata")
    metadata = checker.object(top.get("metadata"), place, "'metadata'")
    check_for_stray_middleware(metadata, place, "metadata", checker)
    if "description" in top and "description" not in metadata:
        metadata["description"], place = (
            top["description"],
            place.holding({"description": source.at("description")}),
        )
    if not isinstance(metadata.get("description", ""), str):
        checker.error(place.at("description"), "'description' should be text; put it in quotes")
        del metadata["description"]
    tags = metadata.get("tags", [])
    if not isinstance(tags, list) or not all(isinstance(tag, str) for tag in tags):
        checker.error(place.at("tags"), "'metadata.tags' should be a list of text")
        del metadata["tags"]
    return metadata
