"""The JSON Schema of network files, derived from the models that validate them."""

from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticOmit

from neuro_net.authoring import written
from neuro_net.config.network import TOP_KEYS
from neuro_net.config.nodes import NODE_KEYS
from neuro_net.config.schema import NetworkSpec
from neuro_net.config.tool_entries import ENTRY_KEYS
from neuro_net.events import Json

# A value from an environment variable is always text, and `commondefs` puts an object in place of a name.
_AS_TEXT = {
    "boolean": r"^([Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)$",
    "integer": r"^-?\d+$",
    "number": r"^-?\d+(\.\d+)?$",
    "object": r"^\S+$",
}


class _Generator(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> Json:
        widen = written.FORMS.get(schema["function"]["function"])
        return widen(self.generate_inner(schema["schema"])) if widen else {}

    def model_field_schema(self, schema: Any) -> Json:
        if schema.get("serialization_exclude"):  # The loader's own, which no file may set.
            raise PydanticOmit
        return super().model_field_schema(schema)

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(name).removesuffix("Spec")

    def sort(self, value: Json, parent_key: str | None = None) -> Json:
        return value


def network_schema() -> Json:
    top = NetworkSpec.model_json_schema(schema_generator=_Generator)
    blocks: dict[str, Json] = {"Network": top} | top.pop("$defs")
    for name, keys in written.KEYS.items():
        properties = blocks.setdefault(name, {}).setdefault("properties", {})
        for key, schema in keys.items():
            properties[key] = _notes(properties.get(key, {})) | schema
    node = blocks["Node"]["properties"]
    for name, known in (("Network", TOP_KEYS), ("Node", NODE_KEYS), ("ToolEntry", ENTRY_KEYS)):
        own = blocks[name]["properties"]
        blocks[name]["properties"] = {key: own.get(key) or node.get(key, {}) for key in known}
    finished = {name: _block(name, blocks[name]) for name in _reached(blocks)}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A neuro_net network"}
    return head | finished.pop("Network") | {"$defs": finished}


def _block(name: str, block: Json) -> Json:
    required = [key for key in block.get("required", ()) if key in block["properties"]]
    required = [key for key in required if key != written.OPTIONAL.get(name)]
    properties = {
        key: _loosened(each, optional=key not in required) for key, each in block["properties"].items()
    }
    closed = {} if name in written.OPEN else {"additionalProperties": False}
    return (
        {"type": "object", "properties": properties} | ({"required": required} if required else {}) | closed
    )


def _loosened(schema: Json, *, optional: bool) -> Json:
    """The declared forms come first, and then those that any key of their type accepts."""
    forms = list(_forms(schema))
    if {} in forms:
        return _notes(schema)
    kinds = {"object" if "$ref" in form else form.get("type") for form in forms}
    loose = [written.TEXT | {"pattern": pattern} for kind, pattern in _AS_TEXT.items() if kind in kinds]
    loose += [{"type": "null"}] * optional
    return _notes(schema) | {"anyOf": forms + loose}


def _forms(schema: Json) -> Iterable[Json]:
    if "anyOf" in schema:
        return [form for each in schema["anyOf"] for form in _forms(each)]
    # pydantic leaves a bound that follows a converter under its own name, which JSON Schema does not know.
    return [{key: each for key, each in schema.items() if key not in ("description", "default", "gt", "ge")}]


def _notes(schema: Json) -> Json:
    """A block's default is that of each of its keys."""
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    return {
        key: each for key, each in notes.items() if not (isinstance(each, dict) or each in (None, "", []))
    }


def _reached(blocks: dict[str, Json]) -> list[str]:
    """The blocks that a file can hold, each after the one that holds it."""
    names = ["Network"]
    for name in names:
        names += [each for each in dict.fromkeys(_references(blocks[name])) if each not in names]
    return names


def _references(schema: Any) -> Iterable[str]:
    if isinstance(schema, dict):
        if "$ref" in schema:
            yield schema["$ref"].rpartition("/")[2]
        schema = list(schema.values())
    for each in schema if isinstance(schema, list) else ():
        yield from _references(each)
