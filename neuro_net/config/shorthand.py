"""Keys that stand for a middleware entry."""

from typing import Any

from neuro_net.config.schema import MiddlewareSpec
from neuro_net.config.source import Source
from neuro_net.events import Json

SHORTHAND_KEYS = ("memory_config", "knowledge_bases")


def expand_shorthand(node: Json, source: Source, top: Json, top_source: Source) -> list[MiddlewareSpec]:
    """An agent's own key replaces the network's. These come last, so every guard is around them."""
    entries = []
    for key in SHORTHAND_KEYS:
        is_own = key in node
        value, place = (node[key], source.at(key)) if is_own else (top.get(key), top_source.at(key))
        if value and key == "knowledge_bases":
            entries.append(_entry("Knowledge", {key: value}, place.holding({key: place}), place))
        elif value:
            args = {**value, "network_wide": not is_own} if isinstance(value, dict) else {key: value}
            entries.append(_entry("Memory", args, place, place))
    return entries


def _entry(name: str, args: dict[str, Any], args_source: Source, source: Source) -> MiddlewareSpec:
    data = {"class": f"neuro_net.middleware.{name}Middleware", "args": args}
    return MiddlewareSpec.model_validate(data | {"source": source.holding({"args": args_source})})
