"""The key reference, in Markdown, from the JSON Schema."""

import json

from neuro_net.events import Json

_INTRODUCTION = """\
# Keys

<!-- Generated: neuro-net schema --format markdown > docs/keys.md -->

Every key of a network file. [Writing a network](networks.md) explains how they work together, and \
[Models](models.md) covers what is inside `llm_config`.

A key that is null counts as unset. A number or a boolean may be given as text, since an environment \
variable is always text. A duration is written like `500ms`, `5s` or `10m`. A node's key at the top of the \
file is the default for every node."""
_TYPES = {"string": "text", "array": "list"}


def key_reference(schema: Json) -> str:
    blocks = {"Top of the file": schema} | schema["$defs"]
    return "\n\n".join([_INTRODUCTION, *(_section(name, block) for name, block in blocks.items())])


def _section(name: str, block: Json) -> str:
    rows = [f"## {name}\n", "| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    for key, schema in block["properties"].items():
        default = f"`{_value(schema['default'])}`" if "default" in schema else ""
        default = "required" if key in block.get("required", ()) else default
        meaning = schema.get("description", "").replace("|", "\\|").replace("*", "\\*")
        rows.append(f"| `{key}` | {_type(schema)} | {default} | {meaning} |")
    return "\n".join(rows)


def _type(schema: Json) -> str:
    match schema:
        case {"anyOf": [{"items": item}, single, *_]} if item == single:
            return f"{_type(item)}, or a list"
        case {"anyOf": [first, *others]}:
            declared = (each for each in others if "title" in each or not _is_spelling(each))
            return " or ".join(dict.fromkeys(map(_type, (first, *declared))))
        case {"$ref": reference}:
            name = reference.rpartition("/")[2]
            return f"[{name}](#{name.lower()})"
        case {"enum": choices}:
            return ", ".join(f"`{_value(each)}`" for each in choices)
        case {"const": only}:
            return f"`{_value(only)}`"
        case {"items": item} if item:
            return f"list of ({_type(item)})" if item.keys() & {"anyOf", "enum"} else f"list of {_type(item)}"
        case {"title": str(kind)} | {"type": str(kind)}:
            return _TYPES.get(kind, kind)
    return "any"


def _is_spelling(form: Json) -> bool:
    """Null, or text for another type, which the introduction covers."""
    return form.get("type") == "null" or "pattern" in form


def _value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
