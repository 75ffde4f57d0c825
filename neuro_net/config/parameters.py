"""Turns `function.parameters` into JSON Schema, and checks it."""

import re
from functools import lru_cache
from typing import Any

import jsonschema_rs

from neuro_net import jsonish
from neuro_net.config.checker import Checker, resembled
from neuro_net.config.source import Source
from neuro_net.errors import did_you_mean
from neuro_net.events import Json

_TYPES = {"int": "integer", "float": "number", "bool": "boolean"} | {
    name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")
}
_ONE_SCHEMA = (
    "items",
    "additionalProperties",
    "contains",
    "propertyNames",
    "not",
    "if",
    "then",
    "else",
    "unevaluatedItems",
    "unevaluatedProperties",
)
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SCHEMA_TABLES = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_SHAPES: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(("description", "title", "format", "pattern", "$ref"), ((str,), "text")),
    **dict.fromkeys(("required", "enum", *_SCHEMA_LISTS), ((list,), "a list")),
    **dict.fromkeys(_SCHEMA_TABLES, ((dict,), "an object")),
    **dict.fromkeys(_BOUNDS, ((int, float), "a number")),
    **dict.fromkeys(_COUNTS, ((int,), "a whole number")),
    "uniqueItems": ((bool,), "true or false"),
}
_KEYWORDS = ("type", "default", "const", "examples", "example", "$comment", *_ONE_SCHEMA, *_SHAPES)


def read_parameters(value: Any, source: Source, checker: Checker) -> Json | None:
    """Return the schema, or None if there is none or it is wrong."""
    errors = checker.errors
    written = checker.object(value, source, "'function.parameters'")
    if not written:
        return None
    if all(isinstance(each, dict) for each in written.values()) and not any(
        resembled(key, _SCHEMA_TABLES) for key in written
    ):
        # Files often leave out the wrapper and list the arguments directly.
        written, source = {"properties": written}, source.holding({"properties": source})
    if written.get("type", "object") != "object":
        checker.error(source.at("type"), "'function.parameters' should have the type 'object'")
    elif written.keys().isdisjoint(("type", "properties", "$ref", *_SCHEMA_LISTS)):
        checker.error(source, "'function.parameters' should list its arguments under 'properties'")
    schema: Json = _Translator(checker, written).schema({"type": "object"} | written, source, "parameters")
    if checker.errors == errors:
        _check_whole(schema, source, checker)
    return schema if checker.errors == errors else None


@lru_cache(maxsize=1024)
def validator_of(schema: bytes) -> Any:
    def refuse(uri: str) -> Any:
        raise ValueError(f"a schema cannot refer to {uri}")

    return jsonschema_rs.validator_for(jsonish.loads(schema), retriever=refuse)


def _check_whole(schema: Json, source: Source, checker: Checker) -> None:
    """The validator that will check calls has the last word, on keywords that we do not look into too."""
    try:
        validator_of(jsonish.dumps(schema))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        path = getattr(error, "instance_path", ())
        place = f" at '{'.'.join(map(str, path))}'" if path else ""
        reason = str(error).partition("\n")[0][:200]
        checker.error(source.at(*path), f"this is not valid JSON Schema{place}: {reason}")


def _spelled_out(schema: Any) -> Any:
    """Providers and tools expect each property's schema to be an object."""
    return {} if schema is True else {"not": {}} if schema is False else schema


class _Translator:
    def __init__(self, checker: Checker, root: Json) -> None:
        self._checker = checker
        self._root = root

    def schema(self, value: Any, source: Source, name: str) -> Any:
        if not isinstance(value, dict):
            if not isinstance(value, bool):
                self._checker.error(source, f"'{name}' should be a schema, such as {{ type = string }}")
            return value
        schema = {key: self._keyword(key, inner, source.at(key), name) for key, inner in value.items()}
        if schema.get("type") == "array" and schema.keys().isdisjoint(("items", "prefixItems")):
            self._checker.error(source, f"the array '{name}' needs 'items'")
        required, properties = schema.get("required"), schema.get("properties")
        for index, key in enumerate(required if isinstance(required, list) else ()):
            if not isinstance(key, str):
                self._checker.error(source.at("required", index), f"'required' of '{name}' should list names")
            elif isinstance(properties, dict) and key not in properties:
                hint = self._checker.hint(key, properties)
                message = f"'{key}' is required but is not among the properties{hint}"
                self._checker.error(source.at("required", index), message)
        return schema

    def _keyword(self, key: str, value: Any, source: Source, name: str) -> Any:
        if key in _SHAPES and type(value) not in _SHAPES[key][0]:
            self._checker.error(source, f"'{key}' of '{name}' should be {_SHAPES[key][1]}")
        elif key == "type":
            return (
                [self._type(each, source) for each in value]
                if isinstance(value, list)
                else self._type(value, source)
            )
        elif key in _ONE_SCHEMA:
            return self.schema(value, source, f"{name}.{key}")
        elif key in _SCHEMA_LISTS:
            return [self.schema(each, source.at(index), name) for index, each in enumerate(value)]
        elif key in _SCHEMA_TABLES:
            table = {inner: self.schema(each, source.at(inner), inner) for inner, each in value.items()}
            return {inner: _spelled_out(each) for inner, each in table.items()}
        elif key == "$ref" and not self._resolves(value):
            self._checker.error(
                source, f"'$ref' should point within these parameters, and '{value}' does not"
            )
        elif key == "pattern":
            self._check_pattern(value, source)
        elif key not in _KEYWORDS and (meant := resembled(key, _KEYWORDS)):
            self._checker.error(source, f"unknown key '{key}' in '{name}'; did you mean '{meant}'?")
        return value

    def _type(self, name: Any, source: Source) -> str | None:
        name = "null" if name is None else str(name)
        if name not in _TYPES:
            hint = did_you_mean(name.lower(), _TYPES) or f"; the types are {', '.join(_TYPES)}"
            self._checker.error(source, f"unknown type '{name}'{hint}")
        return _TYPES.get(name)

    def _resolves(self, reference: str) -> bool:
        start, *steps = reference.split("/")
        target: Any = self._root
        for step in steps:
            if isinstance(target, list):
                target = {str(index): each for index, each in enumerate(target)}
            target = (
                target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
            )
        return start == "#" and isinstance(target, dict | bool)

    def _check_pattern(self, pattern: str, source: Source) -> None:
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            self._checker.error(source, f"'pattern' is not a regular expression: {error}")
