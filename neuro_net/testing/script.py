"""What a scripted model is asked, what it replies, and the player that gets from one to the other."""

import asyncio
import inspect
import pkgutil
import re
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

import orjson

from neuro_net.errors import NeuroNetError
from neuro_net.events import Json

INPUT_TOKENS = 10
OUTPUT_TOKENS = 5
TOTAL_TOKENS = INPUT_TOKENS + OUTPUT_TOKENS


class ScriptError(NeuroNetError):
    """The scripted model failed a call, as its script says or because the call was wrong."""

    def __init__(self, message: str, status_code: int = 400, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.headers = {} if retry_after is None else {"retry-after": f"{retry_after:g}"}


@dataclass(frozen=True)
class Call:
    """The model calls a tool. Text given as `args` is sent as it is, so it can be broken JSON."""

    name: str
    args: Json | str = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return self.args if isinstance(self.args, str) else orjson.dumps(self.args).decode()


@dataclass(frozen=True)
class Reply:
    """What the model does with one request."""

    text: str = ""
    calls: Sequence[Call] = ()
    chunks: Sequence[str] | None = None
    """The text, as a stream splits it. Without this it goes word by word."""
    delay: float = 0.0
    status: int = 200
    """Any other status fails the call, with `text` as the message."""
    retry_after: float | None = None
    cut: bool = False
    """End early: a stream has no finish reason, and a whole reply loses its connection."""

    def __post_init__(self) -> None:
        if self.chunks is not None:
            object.__setattr__(self, "text", "".join(self.chunks))

    @property
    def pieces(self) -> Sequence[str]:
        return re.findall(r"\S+\s*|\s+", self.text) if self.chunks is None else self.chunks

    @property
    def finish_reason(self) -> str:
        return "tool_calls" if self.calls else "stop"


@dataclass(frozen=True)
class Request:
    """One call to the model. Whichever API carried it, `messages` are those of chat completions."""

    model: str
    messages: list[Json]
    body: Json = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def system(self) -> str:
        return "\n".join(text_of(m) for m in self.messages if m["role"] in ("system", "developer"))

    @property
    def last(self) -> str:
        return text_of(self.messages[-1])

    @property
    def results(self) -> list[str]:
        """The tool results that follow the last assistant message."""
        recent = takewhile(lambda message: message["role"] != "assistant", reversed(self.messages))
        return [text_of(message) for message in recent if message["role"] == "tool"][::-1]

    @property
    def tools(self) -> list[str]:
        return list(self.schemas)

    @property
    def schemas(self) -> dict[str, Json]:
        """The parameters of each tool offered, by its name."""
        offered = (t.get("function", t) for t in self.body.get("tools") or () if t["type"] == "function")
        return {function["name"]: function.get("parameters") or {} for function in offered}


Step = Reply | str | Call | Sequence[Call] | Mapping[str, Any]
Script = Sequence[Step] | Callable[[Request], Step | Awaitable[Step]] | str | None


class Player:
    """Plays one script. As a provider would, it refuses a malformed conversation."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self._function: Callable[[Request], Step | Awaitable[Step]] = self._next_in_list
        self._left: deque[Reply] = deque()
        if script is None:
            self._function = improvise
        elif isinstance(script, str):
            self._function = pkgutil.resolve_name(script)
        elif callable(script):
            self._function = script
        else:
            self._left.extend(map(as_reply, script))

    @property
    def unused(self) -> list[Reply]:
        return list(self._left)

    async def play(self, request: Request) -> Reply:
        check_pairing(request.messages)
        step = self._function(request)
        reply = as_reply(await step if inspect.isawaitable(step) else step)
        if reply.delay:
            await asyncio.sleep(reply.delay)
        if reply.status != 200:
            raise ScriptError(reply.text or f"scripted HTTP {reply.status}", reply.status, reply.retry_after)
        return reply

    def _next_in_list(self, request: Request) -> Reply:
        if not self._left:
            raise ScriptError("the model was called again, but its script has no reply left")
        return self._left.popleft()


def improvise(request: Request) -> Reply:
    """Call every tool once when a user has just spoken. Otherwise answer from the last message."""
    if request.messages[-1]["role"] == "user" and (schemas := request.schemas):
        return Reply(calls=[Call(name, fill(schema, request.last)) for name, schema in schemas.items()])
    if schema := request.body.get("response_format", {}).get("json_schema", {}).get("schema"):
        return Reply(orjson.dumps(fill(schema, request.last)).decode())
    return Reply(f"Answer: {request.last}")


def fill(schema: Json, text: str) -> Json:
    """Make up an object that fits a JSON Schema: its required properties, or all if none is required."""
    properties = schema.get("properties", {})
    return {name: example(properties.get(name, {}), text) for name in schema.get("required") or properties}


def example(schema: Json, text: str) -> Any:
    match schema:
        case {"default": value} | {"const": value} | {"enum": [value, *_]}:
            return value
        case {"anyOf": [first, *_]} | {"oneOf": [first, *_]}:
            return example(first, text)
        case {"type": [first, *_]}:
            return example(schema | {"type": first}, text)
        case {"type": "object"}:
            return fill(schema, text)
        case {"type": "array"}:
            return [example(schema.get("items", {}), text)] * schema.get("minItems", 1)
        case {"type": "integer" | "number"}:
            return schema.get("minimum", schema.get("maximum", 1))
        case {"type": "boolean"}:
            return True
        case {"type": "null"}:
            return None
    return text


def as_reply(step: Step) -> Reply:
    match step:
        case Reply():
            return step
        case str():
            return Reply(step)
        case Call():
            return Reply(calls=[step])
        case Mapping():
            reply = Reply(**step)
            return replace(reply, calls=as_reply(reply.calls).calls)
        case [*calls]:
            return Reply(calls=[Call(**call) if isinstance(call, Mapping) else call for call in calls])
    raise TypeError(f"a reply is text, a Call, a list of Calls or a Reply, not {step!r}")


def check_pairing(messages: Sequence[Json]) -> None:
    """Each tool call must be followed by its one result, before any other message."""
    waiting: set[str] = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise ScriptError(f"the tool result '{message['tool_call_id']}' follows no tool call")
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    if waiting:
        raise ScriptError(f"the tool call '{min(waiting)}' has no result")


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"
