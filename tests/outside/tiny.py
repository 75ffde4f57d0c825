"""An MCP server without the package, so that many can run at once. Its one tool gives its process id."""

import json
import os
import sys


def reply(asked):
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "tiny", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "pid", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": str(os.getpid())}]},
    }
    return {"jsonrpc": "2.0", "id": asked["id"], "result": results[asked["method"]]}


if __name__ == "__main__":
    for asked in map(json.loads, sys.stdin):
        if "id" in asked:
            print(json.dumps(reply(asked)), flush=True)
