"""The tools that memory, knowledge and skills give to an agent."""

from collections.abc import Awaitable, Callable
from typing import Any

import jsonschema_rs
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic_core import to_json

from neuro_net.events import Json


class ToolSpec:
    """Made at load. A tool with a JSON Schema costs far less in each call than one with a pydantic model."""

    def __init__(self, name: str, description: str, required: Json, optional: Json | None = None) -> None:
        self.name = name
        self._description = description
        self._properties = required | (optional or {})
        self._schema = {"type": "object", "properties": self._properties, "required": list(required)}
        self._validator = jsonschema_rs.validator_for(self._schema)

    def checked(self, args: Json) -> Json:
        given = {
            name: value for name, value in args.items() if name in self._properties and value is not None
        }
        if fault := next(self._validator.iter_errors(given), None):
            raise ToolException(f"Invalid arguments: {fault.message[-200:]}")
        return given

    def tool(self, function: Callable[..., Awaitable[Any]], metadata: Json | None = None) -> BaseTool:
        """A result that is not text becomes JSON. A ToolException becomes an error result."""

        async def run(**args: Any) -> str:
            result = await function(**self.checked(args))
            return result if isinstance(result, str) else to_json(result, fallback=str).decode()

        return StructuredTool(
            name=self.name,
            description=self._description,
            args_schema=self._schema,
            coroutine=run,
            handle_tool_error=True,
            metadata=metadata,
        )


def text(description: str, **constraints: Any) -> Json:
    return {"type": "string", "description": description, **constraints}
