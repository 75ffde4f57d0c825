"""Turns the short type notation, such as `list[str]`, into JSON Schema."""

import ast
import re
from copy import deepcopy
from typing import Any

from neuro_net.config.checker import Checker, resembled
from neuro_net.config.source import Source
from neuro_net.errors import did_you_mean
from neuro_net.events import Json

ROOT = "__root__"
MAX_LENGTH = 4000
MAX_BRACKETS = 32

_SURROGATE = re.compile("[\ud800-\udfff]")
_NULL = {"type": "null"}
_PLAIN: dict[str, Json] = {
    **{name: {"type": "string"} for name in ("str", "string")},
    **{name: {"type": "integer"} for name in ("int", "integer")},
    **{name: {"type": "number"} for name in ("float", "number")},
    **{name: {"type": "boolean"} for name in ("bool", "boolean")},
    **{name: {"type": "array", "items": {}} for name in ("list", "array")},
    **{name: {"type": "object"} for name in ("dict", "object")},
    "any": {},
    "null": _NULL,
}
_KEYS = ("type", "description", "enum", "values", "properties", "fields", "items", "optional", "nullable")


def parse_type(text: str) -> Json:
    """Raises ValueError."""
    text = text.strip()
    if len(text) > MAX_LENGTH or text.count("[") > MAX_BRACKETS:
        raise ValueError(f"a type may have {MAX_LENGTH} characters and {MAX_BRACKETS} pairs of brackets")
    try:
        schema = _schema(ast.parse(text.removesuffix("?"), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"'{text[:80]}' is not a type such as str, list[int] or enum[a, b]") from None
    return _either(schema, _NULL) if text.endswith("?") else schema


def _schema(node: ast.expr) -> Json:
    match node:
        case ast.Constant(None):
            return dict(_NULL)
        case ast.Name(name) if name.lower() in _PLAIN:
            return deepcopy(_PLAIN[name.lower()])
        case ast.Name(name):
            hint = (
                did_you_mean(name.lower(), _PLAIN) or "; the types are str, int, float, bool, list, dict, any"
            )
            raise ValueError(f"unknown type '{name}'{hint}")
        case ast.BinOp(left, ast.BitOr(), right):
            return _either(_schema(left), _schema(right))
        case ast.Subscript(ast.Name(name), inside):
            return _generic(name.lower(), inside.elts if isinstance(inside, ast.Tuple) else [inside])
    raise SyntaxError


def _generic(name: str, parts: list[ast.expr]) -> Json:
    match name, parts:
        case "list", [item]:
            return {"type": "array", "items": _schema(item)}
        case "dict", [ast.Name("str" | "string"), item]:
            return {"type": "object", "additionalProperties": _schema(item)}
        case "optional", [item]:
            return _either(_schema(item), _NULL)
        case "enum" | "literal", _:
            return enum_of([_choice(part) for part in parts])
    raise SyntaxError


def _choice(node: ast.expr) -> Any:
    match node:
        case ast.Name(value) | ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
    raise ValueError("a choice of an enum should be a word, a whole number or text in quotes")


def enum_of(choices: Any) -> Json:
    kinds = set(map(type, choices)) if isinstance(choices, list) else set()
    if kinds not in ({str}, {int}):
        raise ValueError("an enum should list text alone, or whole numbers alone")
    if any(abs(each) >= 2**63 if kinds == {int} else _SURROGATE.search(each) for each in choices):
        raise ValueError("an enum cannot hold a number beyond 64 bits, or half of a surrogate pair")
    return {"type": "string" if kinds == {str} else "integer", "enum": list(dict.fromkeys(choices))}


def _either(*schemas: Json) -> Json:
    options = [option for schema in schemas for option in schema.get("anyOf", [schema])]
    distinct = [dict(option) for index, option in enumerate(options) if option not in options[:index]]
    return {} if {} in distinct else {"anyOf": distinct} if distinct[1:] else distinct[0]


def object_of(properties: Json) -> Json:
    """Every field is required, as providers' strict modes demand. An optional one may be null."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def read_fields(fields: Any, source: Source, checker: Checker) -> Json:
    """An object's schema, from its fields' names and definitions."""
    if not (written := checker.object(fields, source, "a list of fields")) and isinstance(fields, dict):
        checker.error(source, "an object needs at least one field; for any object, write dict")
    return object_of({name: read_type(each, source.at(name), checker) for name, each in written.items()})


def read_type(value: Any, source: Source, checker: Checker) -> Json:
    """A type in the notation, a list of choices, `{ type, description }`, or the fields of an object."""
    try:
        if isinstance(value, str):
            return parse_type(value)
        if not isinstance(value, dict):
            return enum_of(value if isinstance(value, list) else None)
        if isinstance(value.get("type"), str) and all(key in _KEYS or resembled(key, _KEYS) for key in value):
            return _defined(checker.block(value, source, "a field", _KEYS), source, checker)
        return read_fields(value, source, checker)
    except ValueError as error:
        is_plain = not isinstance(value, str | dict | list)
        checker.error(source, "a field needs a type, such as str" if is_plain else str(error))
        return {}


def _defined(field: Json, source: Source, checker: Checker) -> Json:
    def given(*keys: str) -> str | None:
        return next((key for key in keys if key in field), None)

    schema = {} if field["type"] == "enum" and given("enum", "values") else parse_type(field["type"])
    # `list[object]` with `fields`, and `list[str]` with `enum`, describe the items.
    inner = schema.get("anyOf", [schema])[0]
    if key := given("items"):
        if inner.get("type") != "array":
            raise ValueError("only a list has 'items'")
        inner["items"] = read_type(field[key], source.at(key), checker)
    while inner.get("type") == "array":
        inner = inner["items"]
    if key := given("properties", "fields"):
        if inner.get("type", "object") != "object":
            raise ValueError(f"only an object has '{key}'")
        inner.update(read_fields(field[key], source.at(key), checker))
    if key := given("enum", "values"):
        inner.update(enum_of(field[key]))
    if field.get("optional") is True or field.get("nullable") is True:
        schema = _either(schema, _NULL)
    return schema | ({"description": str(field["description"])} if "description" in field else {})
