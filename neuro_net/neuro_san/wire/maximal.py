"""Tells a turn's trace as the messages of the MAXIMAL filter."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from neuro_net import jsonish
from neuro_net.config.schema import NetworkSpec
from neuro_net.events import Error, Event, Final, Json, Message, Progress, ToolCall, ToolResult, Usage
from neuro_net.neuro_san.wire.messages import Path, message, origin_of
from neuro_net.neuro_san.wire.shapes import ChatMessage
from neuro_net.runtime.tools.external import tool_name

_STARTED, _FINISHED = {"activity": "started"}, {"activity": "finished"}


@dataclass(slots=True)
class _Work:
    """A running agent or tool."""

    awaits_input: bool
    calls: dict[str, Path | None] = field(default_factory=dict)
    """By id, the calls whose results are still to come, and where each runs."""
    held: list[ChatMessage] = field(default_factory=list)
    """Its middleware's notes. The trace has them before the input that they are about, and clients after."""


class Narrator:
    """Needs a turn with `trace` and `activity`, and is given each of its events in order."""

    def __init__(self, spec: NetworkSpec, *, continued: bool) -> None:
        self._continued = continued
        self._agents = {node.name for node in spec.nodes if node.is_agent}
        # Clients look for another network under the name that connectivity gives it.
        callees = (each for node in spec.nodes for each in node.callees)
        self._references = {tool_name(each): each for each in callees if each.startswith("/")}
        self._running: dict[Path, _Work] = {}
        self._last_call: ToolCall | None = None
        self._seconds = 0.0

    def tell(self, event: Event) -> Iterator[ChatMessage]:
        names = (self._references.get(name, name) for name in event.origin)
        path = tuple(zip(names, event.instances, strict=False))
        call, self._last_call = self._last_call, None
        match event:
            case Message(role="model"):
                pass  # Its clients account by agent.
            case Progress() if event.structure == _STARTED:
                yield from self._started(path, event, call)
            case Progress() if event.structure == _FINISHED:
                yield from self._running.pop(path).held if path in self._running else ()
            case Progress():
                yield message("AGENT_PROGRESS", path, event.text, event.structure)
            case Message():
                yield from self._said(path, event)
            case ToolCall():
                self._last_call, self._work(path).calls[event.id] = event, None
                invoking = {"invoking_start": True, "invoked_agent_name": event.tool, "params": event.args}
                yield message("AGENT", path, f"Invoking: `{event.tool}` with:", invoking)
            case ToolResult():
                yield from self._result(path, event)
            case Final():
                yield from self._totals(((event.origin[0], 1),), event.usage)
            case Error():
                yield from (note for work in self._running.values() for note in work.held)

    def _work(self, path: Path) -> _Work:
        return self._running.get(path) or _Work(awaits_input=False)

    def _started(self, path: Path, event: Progress, call: ToolCall | None) -> Iterator[ChatMessage]:
        is_agent = path[-1][0] in self._agents
        self._running[path] = _Work(awaits_input=is_agent)
        # Nothing comes between a call and the start of its tool, unless the tool does not run.
        if call and event.origin == (*call.origin, call.tool):
            self._work(path[:-1]).calls[call.id] = path
            if not is_agent:
                place = ".".join(name if index == 1 else f"{name}-{index:02}" for name, index in path)
                args = call.args | {"origin": origin_of(path), "origin_str": place}
                yield message("AGENT", path, "Received arguments:", {"tool_start": True, "tool_args": args})

    def _said(self, path: Path, event: Message) -> Iterator[ChatMessage]:
        if event.role == "system":
            if len(path) > 1 or not self._continued:
                yield message("SYSTEM", path, event.text)
        elif event.role == "user":
            yield message("HUMAN", path, event.text)
            yield from self._release(path)
        elif event.usage is not None:
            yield from self._release(path)
            yield message("AI", path, event.text)
            if len(path) > 1:
                yield _accounting(
                    path, event.usage, event.seconds, "Includes the agents that this one called."
                )
            else:
                self._seconds = event.seconds
        else:
            note, agent = message("AGENT", path, event.text, event.structure), self._work(path[:-1])
            if path not in self._running and (agent.awaits_input or agent.calls):
                agent.held.append(note)
            else:
                yield note

    def _result(self, path: Path, event: ToolResult) -> Iterator[ChatMessage]:
        calls = self._work(path).calls
        tool = calls.pop(event.id, None)
        if tool and event.tool not in self._agents:
            end = {"tool_end": True, "tool_error": event.failed, "tool_output": _value(event.text)}
            yield message("AGENT", tool, "Got result:", end)
        result = message("AGENT_TOOL_RESULT", path, event.text)
        result["tool_result_origin"] = origin_of(tool or (*path, (event.tool, 1)))
        yield result
        if not calls:
            yield from self._release(path)

    def _release(self, path: Path) -> list[ChatMessage]:
        work = self._work(path)
        held, work.held, work.awaits_input = work.held, [], False
        return held

    def _totals(self, path: Path, usage: Usage) -> Iterator[ChatMessage]:
        own = Usage()
        for name, share in usage.agents.items():
            if not name.startswith("/"):
                own.add(share)
        yield _accounting(path, own, self._seconds, "Leaves out the networks that this one called.")
        total = _accounting(path, usage, self._seconds, "Includes the networks called on this server.")
        models = total["structure"]["models"] = {}
        for name, share in usage.models.items():
            provider, _, model = name.partition(":")
            models.setdefault(provider, {})[model] = _counts(share, self._seconds)
        yield total


def _accounting(path: Path, usage: Usage, seconds: float, caveat: str) -> ChatMessage:
    return message("AGENT", path, "", _counts(usage, seconds) | {"caveats": [caveat]})


def _counts(usage: Usage, seconds: float) -> Json:
    return {
        "total_tokens": usage.total_tokens,
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "successful_requests": usage.model_calls,
        "empty_responses": 0,  # Here an empty reply is a failure.
        "total_cost": usage.cost,
        "time_taken_in_seconds": seconds,
    }


def _value(text: str) -> Any:
    """The object or list that a tool returned. It is read from the text, which has passed the middleware."""
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return jsonish.loads(text)
    return text
