"""One turn over each protocol, behind one signature. Cancel the task that awaits it to cancel the turn."""

import json
import secrets
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp


@dataclass
class Outcome:
    status: int = 200
    streamed: list[str] = field(default_factory=list)
    answer: str | None = None
    failure: str | None = None
    """The error's code."""
    wire: str = ""
    """All that the server sent."""


async def mcp(url, network, text, *, key=None, conversation=None, sly_data=None):
    name, outcome = network.replace("/", "__"), Outcome()
    arguments = {"user_message": {"text": text}, "session_id": conversation, "sly_data": sly_data}
    meta = {
        "progressToken": 1,
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": name}
    body = rpc("tools/call", name=name, arguments=arguments, _meta=meta)
    async with post(f"{url}/mcp", body, key, outcome, headers) as messages:
        async for message in messages:
            match message:
                case {"params": {"message": piece}}:
                    outcome.streamed.append(piece)
                case {"error": {"data": {"code": code}}} | {"result": {"structuredContent": {"code": code}}}:
                    outcome.failure = code
                case {"result": {"structuredContent": {"text": answer}}}:
                    outcome.answer = answer
    return outcome


async def a2a(url, network, text, *, key=None, conversation=None, sly_data=None):
    url, headers, outcome = f"{url}/v1/agents/{network}/a2a", {"a2a-version": "1.0"}, Outcome()
    message = {"messageId": secrets.token_hex(8), "role": "ROLE_USER", "parts": [{"text": text}]}
    message |= {"contextId": conversation, "metadata": {"sly_data": sly_data or {}}}
    task, artifact = None, ""
    try:
        async with post(url, rpc("SendStreamingMessage", message=message), key, outcome, headers) as messages:
            async for each in messages:
                match each.get("result") or each:
                    case {"task": {"id": task}}:
                        pass
                    case {"artifactUpdate": {"artifact": {"parts": [{"text": piece}, *_]}} as update}:
                        artifact = artifact + piece if update.get("append") else piece
                        outcome.streamed += [] if update.get("lastChunk") else [piece]
                    case {"statusUpdate": {"status": {"state": "TASK_STATE_COMPLETED"}}}:
                        outcome.answer = artifact
                    case {"statusUpdate": {"status": {"message": {"parts": [_, {"data": {"code": code}}]}}}}:
                        outcome.failure = code
                    case {"error": {"data": [{"metadata": {"code": code}}]}}:
                        outcome.failure = code
    except BaseException:
        if task:
            async with post(url, rpc("CancelTask", id=task), key, Outcome(), headers):
                pass
        raise
    return outcome


async def ag_ui(url, network, text, *, key=None, conversation=None, sly_data=None):
    body = {"threadId": conversation or secrets.token_hex(8), "runId": "run"}
    body |= {
        "messages": [{"id": "1", "role": "user", "content": text}],
        "forwardedProps": {"sly_data": sly_data},
    }
    outcome = Outcome()
    async with post(f"{url}/v1/agents/{network}/ag-ui", body, key, outcome) as events:
        async for event in events:
            match event:
                case {"type": "TEXT_MESSAGE_CONTENT", "delta": piece}:
                    outcome.streamed.append(piece)
                case {"type": "RUN_FINISHED", "result": {"text": answer}}:
                    outcome.answer = answer
                case {"type": "RUN_ERROR", "code": code}:
                    outcome.failure = code
    return outcome


DRIVERS = {"mcp": mcp, "a2a": a2a, "ag-ui": ag_ui}


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


@asynccontextmanager
async def post(url, body, key, outcome, headers=None):
    """Gives the JSON messages of the reply, whether it is a stream or not."""

    async def messages():
        while line := (await response.content.readline(max_line_length=2**26)).decode():
            outcome.wire += line
            if (data := line.removeprefix("data: ")).startswith("{"):
                message = json.loads(data)
                outcome.failure = outcome.failure if response.ok else message.get("code")
                yield message

    headers = {"accept": "application/json, text/event-stream", **(headers or {})}
    headers |= {"authorization": f"Bearer {key}"} if key else {}
    async with aiohttp.ClientSession() as http, http.post(url, json=body, headers=headers) as response:
        outcome.status = response.status
        yield messages()
