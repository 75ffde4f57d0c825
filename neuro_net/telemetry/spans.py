"""Spans, with the names and attributes of OpenTelemetry's conventions for generative AI."""

import json
from collections.abc import Callable, Mapping
from importlib.metadata import version

from opentelemetry import context, trace
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from neuro_net.events import Error, Event, Final, Json, Message, ToolCall, ToolResult, Usage
from neuro_net.telemetry.tracing import incoming

_PROPAGATOR = TraceContextTextMapPropagator()
_OPERATIONS = {"workflow": "invoke_workflow", "agent": "invoke_agent", "tool": "execute_tool"}
_PROVIDERS = {
    "gemini": "gcp.gemini",
    "azure-openai": "azure.ai.openai",
    **dict.fromkeys(("bedrock", "bedrock-converse", "anthropic-bedrock"), "aws.bedrock"),
}


class Tracer:
    def __init__(self, *, with_text: bool) -> None:
        self.with_text = with_text
        self._tracer = trace.get_tracer_provider().get_tracer("neuro_net", version("neuro-net"))

    def turn(self, fields: Mapping[str, str]) -> "Span":
        """It stays current in this context, which must be the turn's own."""
        headers = incoming.get() or {}
        carrier = {k: v for k in ("traceparent", "tracestate") if isinstance(v := headers.get(k), str)}
        context.attach(_PROPAGATOR.extract(carrier, context.get_current()))
        attributes = {f"neuro_net.{name}": _encodable(value) for name, value in fields.items()}
        attributes["gen_ai.operation.name"] = "invoke_workflow"
        return Span(self._tracer.start_span("invoke_workflow", attributes=attributes))

    def work(self, name: str, network: str) -> "Span":
        return Span(self._tracer.start_span(name, attributes={"neuro_net.network": network}))

    def model_call(self, label: str) -> "Span":
        provider, _, model = label.partition(":")
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": model,
        }
        name = f"chat {model}".rstrip()
        return Span(self._tracer.start_span(name, kind=SpanKind.CLIENT, attributes=attributes))


class Span:
    """It is current from when it is made until `leave`. No exception is recorded, since it may quote text."""

    def __init__(self, span: trace.Span) -> None:
        self._span = span
        self._token = context.attach(trace.set_span_in_context(span))

    @property
    def trace_id(self) -> str:
        return trace.format_trace_id(self._span.get_span_context().trace_id)

    def name(self, kind: str, name: str) -> None:
        operation = _OPERATIONS[kind]
        self._span.update_name(f"{operation} {name}")
        self._span.set_attributes({"gen_ai.operation.name": operation, f"gen_ai.{kind}.name": name})

    def set(self, name: str, value: str | None) -> None:
        if value:
            self._span.set_attribute(name, _encodable(value))

    def set_usage(self, usage: Usage, prefix: str = "gen_ai") -> None:
        self._span.set_attribute(f"{prefix}.usage.input_tokens", usage.input_tokens)
        self._span.set_attribute(f"{prefix}.usage.output_tokens", usage.output_tokens)
        self._span.set_attribute("neuro_net.usage.cost", usage.cost)

    def set_messages(self, events: list[Event], mask: Callable[[str], str]) -> None:
        """From an agent's trace, which holds only what its middleware let through."""
        lists: dict[str, list[Json]] = {}
        for event in events:
            if placed := _placed(event, mask):
                lists.setdefault(placed[0], []).append(placed[1])
        for name, items in lists.items():
            self.set(f"gen_ai.{name}", json.dumps(items, ensure_ascii=False))

    def leave(self, outcome: str, error_type: str | None) -> None:
        context.detach(self._token)
        self._end(outcome, error_type)

    def end_turn(self, outcome: str, last: Final | Error, usage: Usage, *, with_text: bool) -> None:
        self.set_usage(usage, "neuro_net")  # Or a sum over the trace would count each token twice.
        if isinstance(last, Error):
            self.set("neuro_net.error_id", last.error_id)
            self._end(outcome, outcome, last.message if with_text else None)
        else:
            self.set("gen_ai.conversation.id", last.session_id)
            self._end(outcome, None)

    def _end(self, outcome: str, error_type: str | None, description: str | None = None) -> None:
        self.set("neuro_net.outcome", outcome)
        if error_type:
            self.set("error.type", error_type)
            self._span.set_status(StatusCode.ERROR, description and _encodable(description))
        self._span.end()


def _placed(event: Event, mask: Callable[[str], str]) -> tuple[str, Json] | None:
    """The attribute in which an event belongs, and its form there."""

    def text(content: str) -> Json:
        return {"type": "text", "content": mask(content)}

    match event:
        case Message(role="system"):
            return "system_instructions", text(event.text)
        case Message(role="user"):
            return "input.messages", {"role": "user", "parts": [text(event.text)]}
        case Message(role="assistant"):
            reason = "stop" if event.usage else "tool_call"
            said = {"role": "assistant", "parts": [text(event.text)], "finish_reason": reason}
            return "output.messages", said
        case ToolCall():
            arguments = mask(json.dumps(event.args, default=str))
            part = {"type": "tool_call", "id": event.id, "name": event.tool, "arguments": arguments}
            return "output.messages", {"role": "assistant", "parts": [part], "finish_reason": "tool_call"}
        case ToolResult():
            part = {"type": "tool_call_response", "id": event.id, "response": mask(event.text)}
            return "input.messages", {"role": "tool", "parts": [part]}
    return None


def _encodable(text: str) -> str:
    """Half a surrogate pair would cost the exporter a whole batch."""
    return text.encode(errors="replace").decode()
