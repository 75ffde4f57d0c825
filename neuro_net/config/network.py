"""Turns a file or a dict into a network's spec, with every problem found on the way."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from neuro_net.config.documents import read_document
from neuro_net.config.schema import MiddlewareSpec, NetworkSpec
from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, Problem

INHERITED = ("max_steps", "max_attempts", "max_execution_seconds", "error_formatter", "error_fragments")


@dataclass(frozen=True, slots=True)
class Loaded:
    spec: NetworkSpec | None
    problems: tuple[Problem, ...] = ()
    files: frozenset[Path] = frozenset()


def load_network(name: str, path: Path, root: Path) -> Loaded:
    try:
        document = read_document(path, root)
    except ConfigError as error:
        return Loaded(None, error.problems, frozenset([path]))
    return replace(parse_network(name, document.data, document.source), files=document.files)


def parse_network(name: str, data: Any, source: Source = Source()) -> Loaded:
    try:
        nodes = [_node(node, data, source) for node in (*data.get("agents", ()), *data.get("tools", ()))]
        top = {"entry_point": nodes[0]["name"], **data, "name": name, "nodes": nodes, "source": source}
        return Loaded(NetworkSpec.model_validate(top))
    except Exception as error:
        return Loaded(None, (source.problem(str(error)),))


def _node(node: Any, top: Any, source: Source) -> Any:
    node = {key: top[key] for key in INHERITED if key in top} | node
    node["llm_config"] = top.get("llm_config", {}) | node.get("llm_config", {})
    node["function"] = {"description": node.get("description", ""), **node.get("function", {})}
    if isinstance(node.get("structure_formats"), str):
        node["structure_formats"] = [node["structure_formats"]]
    for crossing in node.get("allow", {}).values():
        if isinstance(crossing, dict) and isinstance(crossing.get("sly_data"), list):
            crossing["sly_data"] = {key: key for key in crossing["sly_data"]}
    return node | {"source": source.about(f"agent '{node['name']}'")}


def load_middleware(path: Path, root: Path) -> tuple[MiddlewareSpec, ...]:
    return tuple(map(MiddlewareSpec.model_validate, read_document(path, root).data["middleware"]))
