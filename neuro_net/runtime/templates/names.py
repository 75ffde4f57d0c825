"""Checks each name and field in a template against the JSON Schema of what it can read."""

from collections.abc import Collection

from jinja2 import nodes

from neuro_net.errors import did_you_mean
from neuro_net.events import Json

_ANYTHING: Json = {}


def check_names(node: nodes.Node, known: Json, own: Collection[str] = ()) -> set[str]:
    """Return the known names that are used. `own` are those of enclosing loops. Raises ValueError."""
    if isinstance(node, nodes.For):
        targets = [
            each.name
            for each in (node.target, *node.target.find_all(nodes.Name))
            if isinstance(each, nodes.Name)
        ]
        inside = [*node.body, *filter(None, [node.test])]
        used = [check_names(each, known, {*own, *targets, "loop"}) for each in inside]
        return set().union(*used, *(check_names(each, known, own) for each in (node.iter, *node.else_)))
    if isinstance(node, nodes.Name | nodes.Getattr | nodes.Getitem):
        _schema_of(node, known, own)
    if isinstance(node, nodes.Name):
        return set() if node.name in own else {node.name}
    return set().union(*(check_names(each, known, own) for each in node.iter_child_nodes()))


def _schema_of(node: nodes.Node, known: Json, own: Collection[str]) -> tuple[str, Json]:
    match node:
        case nodes.Name(name=name) if name in known and name not in own:
            return name, known[name]
        case nodes.Name(name=name) if name not in own:
            if name in known["variables"]["properties"]:
                raise ValueError(f"unknown name '{name}'; did you mean 'variables.{name}'?")
            advice = "; to keep braces as text, put them between {% raw %} and {% endraw %}"
            raise ValueError(f"unknown agent or name '{name}'{did_you_mean(name, known) or advice}")
        case nodes.Getattr(node=owner, attr=key) | nodes.Getitem(node=owner, arg=nodes.Const(value=key)):
            path, schema = _schema_of(owner, known, own)
            return f"{path}.{key}", _field(path, schema, key)
    return "", _ANYTHING


def _field(path: str, schema: Json, key: object) -> Json:
    options = [each for each in schema.get("anyOf", [schema]) if each != {"type": "null"}]
    schema = options[0] if len(options) == 1 and isinstance(options[0], dict) else _ANYTHING
    if isinstance(key, int):
        found = schema.get("items")
    elif schema.get("type") in ("string", "integer", "number", "boolean", "array"):
        advice = "; give that agent a structured_output" if path.endswith(".output") else ""
        raise ValueError(f"'{path}' has the type {schema['type']}, and so no field '{key}'{advice}")
    elif (
        "properties" in schema and key not in schema["properties"] and not schema.get("additionalProperties")
    ):
        fields = schema["properties"]
        hint = did_you_mean(str(key), fields) or f"; there are: {', '.join(fields) or 'none'}"
        raise ValueError(f"unknown {'variable' if path == 'variables' else 'field'} '{path}.{key}'{hint}")
    else:
        found = schema.get("properties", {}).get(key)
    return found if isinstance(found, dict) else _ANYTHING
