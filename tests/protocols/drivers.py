"""One turn over each protocol, behind one signature. Cancel the task that awaits it to cancel the turn."""

import json
import secrets
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import aiohttp

from neuro_net import Client


@dataclass
class Outcome:
    status: int | None = 200
    streamed: list[str] = field(default_factory=list)
    answer: str | None = None
    structure: dict | None = None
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
                case {"result": {"structuredContent": {"text": _} as data, "content": [{"text": answer}]}}:
                    outcome.answer, outcome.structure = answer, data.get("structure")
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
                    case {"artifactUpdate": {"artifact": {"parts": [{"text": piece}, *more]}} as update}:
                        outcome.structure = more[0]["data"] if more else None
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
                case {"type": "RUN_FINISHED", "result": result}:
                    outcome.answer, outcome.structure = result["text"], result.get("structure")
                case {"type": "RUN_ERROR", "code": code}:
                    outcome.failure = code
    return outcome


async def grpc(address, network, text, *, key=None, conversation=None, sly_data=None):
    outcome = Outcome(status=None)
    async with Client(address, api_key=key) as client:
        async for event in client.stream(network, text, session_id=conversation, sly_data=sly_data):
            outcome.wire += json.dumps(event.to_json())
            read_event(event.to_json(), outcome)
    return outcome


async def rest(verb, url, network, text, *, key=None, conversation=None, sly_data=None):
    body, outcome = {"text": text, "session_id": conversation, "sly_data": sly_data or {}}, Outcome()
    async with post(f"{url}/v1/agents/{network}/{verb}", body, key, outcome) as events:
        async for event in events:
            read_event(event, outcome)
    return outcome


def read_event(event, outcome):
    match event:
        case {"type": "token", "text": piece}:
            outcome.streamed.append(piece)
        case {"type": "final"}:
            outcome.answer, outcome.structure = event["text"], event["structure"]
        case {"type": "error", "code": code}:
            outcome.failure = code


async def neuro_san(url, network, text, *, key=None, conversation=None, sly_data=None):
    """It has no sessions, and no tokens."""
    body, outcome = {"user_message": {"text": text}, "sly_data": sly_data}, Outcome()
    async with post(f"{url}/api/v1/{network}/streaming_chat", body, key, outcome) as lines:
        async for line in lines:
            match line:
                case {"code": code}:
                    outcome.failure = code
                case {"response": {"type": "AGENT_FRAMEWORK"} as message}:
                    outcome.answer, outcome.structure = message["text"], message.get("structure")
    return outcome


async def openai(stream, url, network, text, *, key=None, conversation=None, sly_data=None):
    """Reads only what OpenAI's own format has, which is text."""
    body = {"model": network, "messages": [{"role": "user", "content": text}], "stream": stream}
    body |= {"metadata": {"session_id": conversation} if conversation else None, "sly_data": sly_data}
    outcome = Outcome()
    async with post(f"{url}/v1/chat/completions", body, key, outcome) as chunks:
        async for chunk in chunks:
            match chunk:
                case {"error": {"code": code}}:
                    outcome.failure = code
                case {"choices": [{"message": {"content": answer}}]}:
                    outcome.answer = answer
                case {"choices": [{"delta": {"content": piece}}]}:
                    outcome.streamed.append(piece)
                case {"choices": [{"finish_reason": "stop"}]}:
                    outcome.answer = "".join(outcome.streamed)
    return outcome


DRIVERS = {"mcp": mcp, "a2a": a2a, "ag-ui": ag_ui}
"""The protocols that are built on an SDK."""
ROUTES = {
    "grpc": grpc,
    "api-v1": neuro_san,
    **DRIVERS,
    "openai": partial(openai, False),
    "openai-stream": partial(openai, True),
    "run": partial(rest, "run"),
    "stream": partial(rest, "stream"),
}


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
