"""The hooks. Wrap hooks, which no jump skips, guard the model and tools; node hooks clean the state."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from langchain.agents.middleware import AgentMiddleware, ModelResponse
from langchain_core.messages import BaseMessage, ToolMessage
from typing_extensions import TypedDict

from neuro_net.context import ActivationCapsule, Caller, OutputFilter
from neuro_net.events import Json

from .messages import Rewriter
from .placeholders import Placeholders, Strategy, UnknownPlaceholderError
from .scanner import Scanner, rules_for

TypeName = Literal["email", "phone", "card", "credit_card", "ip", "ip_address", "url"]
Handler = Callable[[Any], Awaitable[Any]]

MIN_KEY_LENGTH = 16
SLICE = 8192
"""The characters that are scanned before other turns get the event loop."""
_ALIASES = {"credit_card": "card", "ip_address": "ip"}


class NamedPattern(TypedDict):
    name: str
    pattern: str


class RedactionMiddleware(AgentMiddleware[Any, Any, Any]):
    """Replaces personal data in all that an agent reads and writes. See docs/redaction.md."""

    checked_at_load = True
    outside_graph = True

    def __init__(
        self,
        types: Sequence[TypeName | NamedPattern] = ("email", "phone", "card", "ip"),
        strategy: Strategy = "redact",
        reversible: bool = False,
        key: str | None = None,
        *,
        activation_capsule: ActivationCapsule,
        caller: Caller,
        chat_history: list[BaseMessage],
    ) -> None:
        if not types:
            raise ValueError("`types` is empty, so nothing would be redacted")
        if reversible and strategy != "redact":
            raise ValueError(f"`reversible` has placeholders of its own, and cannot also {strategy}")
        if key is not None and len(key) < MIN_KEY_LENGTH:
            raise ValueError(f"`key` must have at least {MIN_KEY_LENGTH} characters")
        names = tuple(_ALIASES.get(each, each) for each in types if isinstance(each, str))
        patterns = tuple((each["name"], each["pattern"]) for each in types if not isinstance(each, str))
        self._rules = rules_for(names, patterns)
        self._placeholders = Placeholders(strategy, reversible, key, caller)
        self._reversible = {name.upper(): name for name in (*names, *dict(patterns)) if reversible}
        self._capsule = activation_capsule
        self._history = chat_history
        self._rewriter = Rewriter(self._redact)
        self._checked: dict[str, str | None] = {}
        """Each text seen in this call, with what it becomes if it changes."""
        self._last_output: _Recorded | None = None
        self._work = 0

    def output_filter(self) -> OutputFilter:
        scanner = Scanner(self._rules, self._placeholders.replace)
        if self._reversible or self._placeholders.lacks_key:  # The same text may yet come out otherwise.
            return scanner
        self._last_output = _Recorded(scanner)
        return self._last_output

    async def abefore_agent(self, state: Any, runtime: Any) -> Json | None:
        return await self._clean(state)

    async def abefore_model(self, state: Any, runtime: Any) -> Json | None:
        return await self._clean(state)

    async def aafter_agent(self, state: Any, runtime: Any) -> Json | None:
        await self._fetch_key()
        # Other middleware can write to the history without going through the state.
        self._history[:] = await self._rewriter.data(self._history)
        return await self._clean(state)

    async def awrap_model_call(self, request: Any, handler: Handler) -> ModelResponse[Any]:
        await self._fetch_key()
        messages = self._rewriter.with_signed_blocks(await self._rewriter.data(request.messages))
        response: ModelResponse[Any] = await handler(
            request if messages is request.messages else request.override(messages=messages)
        )
        if self._last_output:  # A streamed answer need not be scanned again.
            self._checked |= self._last_output.result
        result = await self._rewriter.data(response.result)
        return response if result is response.result else replace(response, result=result)

    async def awrap_tool_call(self, request: Any, handler: Handler) -> Any:
        await self._fetch_key()
        call = request.tool_call
        args = await self._rewriter.data(call["args"])
        if self._reversible and _runs_code(request.tool):
            try:
                args = await Rewriter(self._restore).data(args)
            except UnknownPlaceholderError as error:
                advice = f"The {error} placeholder is not valid. Copy it exactly, or ask for the value again."
                return ToolMessage(advice, tool_call_id=call["id"], name=call["name"], status="error")
        if args is not call["args"]:
            request = request.override(tool_call={**call, "args": args})
        return await self._rewriter.data(await handler(request))

    async def _fetch_key(self) -> None:
        """Every hook begins here, since a jump can skip any other."""
        if self._placeholders.lacks_key:
            self._placeholders.key = await self._capsule.secret("redaction")

    async def _restore(self, text: str) -> str:
        text, values = self._placeholders.restore(text, self._reversible)
        for name, value in values:
            # The tool may repeat a value without the words by which it was recognised.
            if await self._redact(value) == value:
                self._rules = self._rules.with_value(name, value)
                self._checked = {old: new for old, new in self._checked.items() if value not in (new or old)}
        return text

    async def _clean(self, state: Any) -> Json | None:
        await self._fetch_key()
        old = state["messages"]
        new = await self._rewriter.data(old)
        changed = [each for each, before in zip(new, old, strict=True) if each is not before]
        return {"messages": changed} if changed else None

    async def _redact(self, text: str) -> str:
        await self._share_loop(0)
        if text not in self._checked:
            scanner, parts = Scanner(self._rules, self._placeholders.replace), []
            for start in range(0, len(text), SLICE):
                piece = text[start : start + SLICE]
                await self._share_loop(len(piece))
                parts.append(scanner.feed(piece) if start + SLICE < len(text) else scanner.flush(piece))
            redacted = "".join(parts)
            self._checked |= {text: redacted, redacted: None}
        return self._checked[text] or text

    async def _share_loop(self, characters: int) -> None:
        self._work += characters + 16
        if self._work > SLICE:
            self._work = 0
            await asyncio.sleep(0)


class _Recorded:
    """A scanner that tells, once it is flushed, what it made of the whole text."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._given: list[str] = []
        self._sent: list[str] = []
        self.result: dict[str, str | None] = {}

    def feed(self, text: str) -> str:
        self._given.append(text)
        self._sent.append(self._scanner.feed(text))
        return self._sent[-1]

    def flush(self) -> str:
        rest = self._scanner.flush()
        redacted = "".join(self._sent) + rest
        self.result = {"".join(self._given): redacted, redacted: None}
        return rest


def _runs_code(tool: Any) -> bool:
    """An agent or a network would show the values to its model."""
    return tool is not None and (tool.metadata or {}).get("kind") not in ("agent", "network")
