"""Keys that stand for a middleware entry."""

from typing import Any

from neuro_net.config.schema import MiddlewareSpec
from neuro_net.config.source import Source
from neuro_net.events import Json

SHORTHAND_KEYS = ("memory_config", "knowledge_bases")


def expand_shorthand(node: Json, source: Source, top: Json, top_source: Source) -> list[MiddlewareSpec]:
    """These come last in an agent's list, so every guard is around them."""
    found = (each(node, source, top, top_source) for each in (_memory, _knowledge))
    return [entry for entry in found if entry]


def _memory(node: Json, source: Source, top: Json, top_source: Source) -> MiddlewareSpec | None:
    """An agent's keys replace the network's one by one, so that it keeps the network's way to name users."""
    key = "memory_config"
    wide, wide_place = top.get(key), top_source.at(key)
    value, place = (node[key], source.at(key)) if key in node else (wide, wide_place)
    if value is None or value is False:
        return None
    if not (value is True or isinstance(value, dict)):
        raise place.error(f"'{key}' should be an object, true or false")
    own, inherited = (each if isinstance(each, dict) else {} for each in (node.get(key), wide))
    modules = inherited.get("modules")
    for at, module in enumerate(modules if isinstance(modules, list) else ()):
        if isinstance(module, dict) and module.get("scope") == "agent":
            message = "the scope 'agent' is valid only in an agent's own memory_config"
            raise wide_place.at("modules", at, "scope").error(message)
    places = {name: wide_place.at(name) for name in inherited if name not in own}
    return _entry("Memory", inherited | own, place.holding(places), place)


def _knowledge(node: Json, source: Source, top: Json, top_source: Source) -> MiddlewareSpec | None:
    """An agent's own list replaces the network's."""
    key = "knowledge_bases"
    value, place = (node[key], source.at(key)) if key in node else (top.get(key), top_source.at(key))
    return _entry("Knowledge", {key: value}, place.holding({key: place}), place) if value else None


def _entry(name: str, args: dict[str, Any], args_source: Source, source: Source) -> MiddlewareSpec:
    data = {"class": f"neuro_net.middleware.{name}Middleware", "args": args}
    return MiddlewareSpec.model_validate(data | {"source": source.holding({"args": args_source})})
