"""How a turn's events are shown to a program: as plain text, or as JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from neuro_net import jsonish
from neuro_net.console.printable import one_line, printable, printable_json
from neuro_net.console.terminal import Terminal
from neuro_net.events import (
    Approval,
    Error,
    Event,
    Final,
    Json,
    Message,
    MiddlewareRun,
    Progress,
    ToolCall,
    ToolResult,
    Usage,
)

_LONGEST_TRACE = 500


class View:
    """Answers on standard output and the rest on standard error. Tokens are skipped: they may be a draft."""

    wants_activity = False

    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Surround the events of one turn, however it ends."""
        yield

    def show(self, event: Event) -> None:
        match event:
            case Final(approvals=approvals) if approvals:
                pass  # Its text is no answer, and the conversation tells what it waits for.
            case Final(text=text, structure=structure):
                if text or structure is None:
                    self.terminal.write(printable(text))
                if structure is not None:
                    self.terminal.write(compact(structure))
            case Error():
                self.terminal.note(describe_error(event), "red")
            case Progress(text=text, structure=structure):
                self._note(event, f"{text} {compact(structure) if structure else ''}")
            case Message() | ToolCall() | ToolResult() | MiddlewareRun():
                step = _describe_step(event)
                self._note(event, step if len(step) <= _LONGEST_TRACE else step[:_LONGEST_TRACE] + "…")

    def _note(self, event: Event, text: str) -> None:
        self.terminal.note(one_line(f"{path(event.origin)}: {text}" if event.origin else text))


class JsonView(View):
    def show(self, event: Event) -> None:
        write_json(self.terminal, event.to_json())


def write_json(terminal: Terminal, value: Json) -> None:
    # As bytes, since JSON is UTF-8 whatever the locale.
    terminal.stdout.buffer.write(compact(value).encode() + b"\n")
    terminal.stdout.flush()


def compact(value: Json) -> str:
    return printable_json(jsonish.dumps(value).decode())


def indented(value: Json) -> str:
    return printable_json(json.dumps(value, indent=2, ensure_ascii=False))


def path(origin: tuple[str, ...]) -> str:
    return " > ".join(origin)


def describe_error(error: Error) -> str:
    wait = f", retry in {error.retry_after:g} s" if error.retry_after else ""
    return f"error: {error.message} ({error.code}, id {error.error_id}{wait})"


def describe_approval(approval: Approval) -> str:
    """The arguments are whole and escaped, so that nothing in them is hidden from the person who approves."""
    heading = one_line(f"Approval {approval.id} for {approval.tool}, asked by {path(approval.origin)}")
    details = [
        *approval.prompt.splitlines(),
        *(indented(approval.args).splitlines() if approval.args else ()),
    ]
    return "\n  ".join([heading, *details])


def describe_message(message: Json) -> str:
    calls = (f"calls {each['name']} {compact(each['args'])}" for each in message.get("tool_calls", ()))
    return f"[{message['role']}] " + "\n".join(filter(None, (message["text"], *calls)))


def _describe_step(event: Message | ToolCall | ToolResult | MiddlewareRun) -> str:
    match event:
        case Message(role="model", usage=Usage() as usage):
            model = ", ".join(usage.models)
            return f"{model} replied in {event.seconds:.2f} s, using {usage.total_tokens:,} tokens"
        case Message():
            return f"[{event.role}] {event.text} {compact(event.structure) if event.structure else ''}"
        case ToolCall():
            return f"calls {event.tool} {compact(event.args)}"
        case ToolResult():
            outcome = "failed" if event.failed else "returned"
            return f"{event.tool} {outcome} in {event.seconds:.2f} s: {event.text}"
        case MiddlewareRun():
            what = f" {', '.join(event.changed)}" if event.effect == "changed" and event.changed else ""
            return f"{event.name}.{event.hook} {event.effect}{what} in {event.seconds * 1000:.1f} ms"
