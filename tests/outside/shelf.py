"""An MCP server that remembers. Run it as a program for stdio, or give `server()` to an HTTP app."""

import asyncio
import json
import os
import sys
from collections import defaultdict
from pathlib import Path

from mcp import stdio_server, types
from mcp.server import Server

ECHO_SCHEMA = {
    "type": "object",
    "properties": {
        "title": {"anyOf": [{"type": "string", "enum": ["a", "b"]}, {"type": "null"}]},
        "size": {"type": "integer", "minimum": 1, "default": 3},
    },
    "additionalProperties": {"type": "number"},
}
PLAIN = ["put", "take", "whoami", "fail", "hang", "die", "picture"]


def server(calls):
    shelves = defaultdict(list)

    async def list_tools(context, params):
        if not (params and params.cursor):
            tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in PLAIN]
            return types.ListToolsResult(tools=tools, next_cursor="more")
        broken = {"type": "object", "properties": {"a": {"$ref": "#/$defs/absent"}}}
        schemas = {"say/echo.it": ECHO_SCHEMA, "broken": broken}
        return types.ListToolsResult(tools=[types.Tool(name=n, input_schema=s) for n, s in schemas.items()])

    async def call_tool(context, params):
        headers = dict(context.request.headers) if context.request else {}
        shelf, said = shelves[headers.get("mcp-session-id")], params.arguments
        calls(params.name)
        match params.name:
            case "put":
                shelf.append(params.arguments["item"])
            case "take":
                said = shelf.pop() if shelf else "nothing"
            case "whoami":
                said = {"pid": os.getpid(), "env": dict(os.environ), "headers": headers}
            case "fail":
                said = f"refused {headers.get('authorization', '').split()[1:]} {os.environ.get('SHELF_KEY')}"
            case "hang":
                await asyncio.Event().wait()
            case "die":
                os._exit(1)
            case "picture":
                image = types.ImageContent(data="AAAA", mime_type="image/png")
                return types.CallToolResult(content=[image], structured_content={"width": 2})
        text = types.TextContent(text=said if isinstance(said, str) else json.dumps(said))
        return types.CallToolResult(content=[text], is_error=params.name == "fail")

    return Server("shelf", on_list_tools=list_tools, on_call_tool=call_tool)


def note(line):
    with Path("shelf.log").open("a") as log:
        print(line, file=log)


async def main():
    note("started")
    shelf = server(note)
    async with stdio_server() as streams:
        await shelf.run(*streams, shelf.create_initialization_options())


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
