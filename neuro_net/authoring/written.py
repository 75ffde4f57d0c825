"""Where the files that people write differ from the specs that they become.

Every other key, type, default and meaning comes from the models in `config.schema`.
"""

from collections.abc import Callable
from typing import Any

from neuro_net.config import values
from neuro_net.config.schema import API_VERSION
from neuro_net.events import Json

TEXT: Json = {"type": "string"}
FLAG: Json = {"type": "boolean"}
OBJECT: Json = {"type": "object"}

OPEN = ("Network", "Node", "Function")
"""An unknown key in these is not an error in itself."""

OPTIONAL = {"Network": "entry_point", "Node": "name"}


def either(*schemas: Json) -> Json:
    return {"anyOf": list(schemas)}


def list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


def ref(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def key(schema: Json, description: str) -> Json:
    return schema | {"description": description}


FORMS: dict[Callable[..., Any], Callable[[Json], Json]] = {
    values.number: lambda schema: schema,
    values.history_rule: lambda schema: schema,
    values.tool_choice: lambda schema: schema,
    values.listed: lambda schema: either(schema, schema["items"]),
    values.seconds: lambda schema: either(
        schema, {"title": "duration", **TEXT, "pattern": r"^\s*\d[\d.]* *[a-z]*\s*$"}
    ),
    values.sly_data_rule: lambda _: either(FLAG, list_of(TEXT), OBJECT),
    values.message_rule: lambda _: either(FLAG, TEXT, list_of(TEXT), OBJECT),
    values.invocation: lambda schema: either(schema, OBJECT),
}
"""What each converter takes, from the schema of what it gives. One that is not here takes anything."""

_NAMES = either(list_of(TEXT), TEXT)
_SHARED = {
    "description": key(TEXT, "Short for function.description; at the top, for metadata.description."),
    "sly_data_schema": key(OBJECT, "Merged into function.sly_data_schema."),
    "verbose": key({}, "Accepted, and ignored."),
    "memory_config": key(either(OBJECT, FLAG), "Short for a MemoryMiddleware entry."),
    "knowledge_bases": key({"type": "array"}, "Short for a KnowledgeMiddleware entry."),
}

KEYS: dict[str, dict[str, Json]] = {
    "Network": {
        **_SHARED,
        "agents": key(list_of(ref("Node")), "The nodes. It is one list with tools, and comes first."),
        "tools": key(list_of(ref("Node")), "More nodes."),
        "api_version": key({"enum": [API_VERSION, "v1"]}, "The version of the format."),
        "commondefs": key(OBJECT, "replacement_values and replacement_strings, as in neuro-san."),
        "max_iterations": key({"type": "integer"}, "An older name for max_steps."),
        "variables": {},
    },
    "Node": {
        **_SHARED,
        "system_prompt": key(TEXT, "Another name for instructions."),
        "tool_type": key(TEXT, "Another name for toolbox, beside which config means args."),
        "mode": key(TEXT, "stopAfterOneExecution means return_direct."),
        "tools": list_of(either(TEXT, ref("Mcp"), ref("ToolEntry"))),
        "dependencies": list_of(either(TEXT, OBJECT)),
        "structured_output": either(ref("Output"), TEXT),
    },
    "ToolEntry": {
        "name": key(TEXT, "A node or a toolbox entry; with tool_type, what the model calls it."),
        "tool_type": key(TEXT, "The node or toolbox entry behind it."),
        "enabled": key(FLAG | {"default": True}, "Whether the agent has it."),
        "config": key(OBJECT, "Laid over the tool's args."),
    },
    "Function": {"name": key(TEXT, "Replaces the node's name.")},
    "Allow": {"sly_data": key(FORMS[values.sly_data_rule]({}), "An older name for to_downstream.sly_data.")},
    "Crossing": {"reporting": key(FORMS[values.message_rule]({}), "Another name for messages.")},
    "Prompt": {"system_prompt": key(TEXT, "Another name for the agent's instructions.")},
    "Output": {
        "enabled": key(FLAG | {"default": True}, "Whether it applies."),
        "schema": either(OBJECT, TEXT),
    },
    "Edge": {"from": _NAMES, "to": _NAMES, "possible_outputs": _NAMES},
}
"""Keys that no model has, and keys whose reader takes more forms than the model does."""
