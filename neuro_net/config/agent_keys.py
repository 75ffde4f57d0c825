"""Reads the keys that shape what an agent is given, what it answers, and what the user sees of it."""

from typing import Any

from neuro_net.config.checker import Checker, keys_of
from neuro_net.config.notation import ROOT, object_of, read_fields
from neuro_net.config.parameters import read_parameters
from neuro_net.config.schema import Example, OutputSpec, PromptSpec, StreamingSpec
from neuro_net.config.source import Source
from neuro_net.config.values import flag
from neuro_net.events import Json

ALIAS_KEYS = ("system_prompt", "mode", "tool_type")
_FOR_MODELS = ("tool_choice", "supervised_agents")
_FOR_AGENTS = (*_FOR_MODELS, "structured_output", "prompt_config", "agent_type", "graph", "network")


def resolve_aliases(value: Json, source: Source, checker: Checker) -> tuple[Json, Source]:
    """Give each value the one name that the schema has for it."""
    node, places = dict(value), {}

    def move(written: Any, place: Source, alias: str, key: str) -> None:
        if written is not None and node.get(key) is not None:
            checker.error(place, f"'{alias}' is another name for '{key}'; keep one of them")
        elif written is not None:
            node[key], places[key] = written, place

    if isinstance(config := node.get("prompt_config"), dict):
        node["prompt_config"] = {key: each for key, each in config.items() if key != "system_prompt"}
        place = source.at("prompt_config", "system_prompt")
        move(config.get("system_prompt"), place, "prompt_config.system_prompt", "instructions")
    move(node.pop("system_prompt", None), source.at("system_prompt"), "system_prompt", "instructions")
    if "tool_type" in node:
        move(node.pop("tool_type"), source.at("tool_type"), "tool_type", "toolbox")
        move(node.pop("config", None), source.at("config"), "config", "args")
    if node.get("mode") == "stopAfterOneExecution":
        node["return_direct"] = True
    elif node.get("mode") is not None:
        checker.warn(source.at("mode"), "'mode' is ignored, unless it is stopAfterOneExecution")
    return node, source.holding(places) if places else source


def read_agent_keys(node: Json, source: Source, checker: Checker, *, is_agent: bool) -> Json:
    """The parts of a node's spec that these keys give."""
    for key in () if is_agent else _FOR_AGENTS:
        if node.pop(key, None):
            checker.error(source.at(key), f"'{key}' would have no effect on a tool")
    for kind in node.keys() & {"graph", "network"}:
        for key in (*_FOR_MODELS, "tools", "graph"):
            if key != kind and node.pop(key, None):
                checker.error(source.at(key), f"'{key}' would have no effect beside '{kind}'")
    parts: Json = {}
    for key, read in _READERS.items():
        if key in node:
            parts[key] = read(node[key], source.at(key), checker)
    if (streaming := parts.get("streaming_config")) and isinstance(node.get("metadata", {}), dict):
        parts["metadata"] = {**node.get("metadata", {}), "streaming_config": streaming.model_dump()}
    return parts


def _prompt(value: Any, source: Source, checker: Checker) -> PromptSpec:
    block = checker.block(value, source, "'prompt_config'", (*keys_of(PromptSpec), "system_prompt"))
    written = checker.items(
        block.get("few_shot_examples"), source.at("few_shot_examples"), "'few_shot_examples'"
    )
    examples = [
        checker.build(Example, checker.block(each, place, "an example", keys_of(Example)), place)
        for each, place in written
    ]
    block["few_shot_examples"] = list(filter(None, examples))
    return checker.build(PromptSpec, block, source, "prompt_config.") or PromptSpec()


def _streaming(value: Any, source: Source, checker: Checker) -> StreamingSpec | None:
    block = checker.block(value, source, "'streaming_config'", keys_of(StreamingSpec))
    return checker.build(StreamingSpec, block, source, "streaming_config.")


def _dependencies(value: Any, source: Source, checker: Checker) -> list[Any]:
    return [
        checker.block(each, place, "a dependency", ("agent",)).get("agent")
        if isinstance(each, dict)
        else each
        for each, place in checker.items(value, source, "'dependencies'")
    ]


def _output(value: Any, source: Source, checker: Checker) -> OutputSpec | None:
    value = {"class": value} if isinstance(value, str) else value
    block = checker.block(value, source, "'structured_output'", (*keys_of(OutputSpec), "enabled"))
    if not isinstance(enabled := flag(block.get("enabled", True)), bool):
        checker.error(source.at("enabled"), "'structured_output.enabled' should be true or false")
    if enabled is not True:
        return None
    if ("schema" in block) == ("class" in block):
        checker.error(source, "'structured_output' needs either a 'schema' or a pydantic 'class'")
        return None
    if isinstance(block.get("schema"), str):
        block["class"], source = block.pop("schema"), source.holding({"class": source.at("schema")})
    elif "schema" in block:
        block["schema"] = _schema(block["schema"], source.at("schema"), checker)
    spec = checker.build(OutputSpec, block, source, "structured_output.")
    return spec if spec and (spec.json_schema or spec.class_path) else None


def _schema(value: Any, source: Source, checker: Checker) -> Json | None:
    """Always that of an object, which is all that providers take."""
    match value:
        case {"type": "object", "properties": dict()} | {"type": "object", "$schema": _} | {"$ref": str()}:
            return read_parameters(value, source, checker)
        case {"type": "array", "items": dict()} | {"type": "string", "enum": list()} | {"$schema": _}:
            return read_parameters(with_root(value), source, checker)
    if isinstance(value, dict) and ROOT in value and len(value) > 1:
        checker.error(source.at(ROOT), f"'{ROOT}' must be the only field")
    return read_fields(value, source, checker)


def with_root(schema: Json) -> Json:
    """Wrap the schema of a bare value in an object."""
    outer = {key: schema[key] for key in ("$schema", "$defs", "definitions") if key in schema}
    return object_of({ROOT: {key: each for key, each in schema.items() if key not in outer}}) | outer


_READERS: dict[str, Any] = {
    "prompt_config": _prompt,
    "streaming_config": _streaming,
    "dependencies": _dependencies,
    "structured_output": _output,
}
