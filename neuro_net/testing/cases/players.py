"""The ways to answer the model calls of one run: for real, for real and recorded, replayed, or scripted."""

import json
from collections.abc import Sequence
from difflib import SequenceMatcher, unified_diff
from itertools import islice, takewhile
from operator import eq
from typing import Any

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from pydantic import BaseModel

from neuro_net.errors import Code, TurnError
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.injection import origin_text
from neuro_net.runtime.models import Models
from neuro_net.runtime.models.calls import Options, RawCall, sort_calls
from neuro_net.runtime.models.failures import OverflowTurnError
from neuro_net.runtime.models.host import current_host
from neuro_net.runtime.models.route import Route, count_reply
from neuro_net.runtime.models.structured import STRUCTURED
from neuro_net.testing.cases.placeholders import CALL_ID, Bindings, Placeholders, reveal, trimmed
from neuro_net.testing.cases.prompts import as_json, calls_of, prompt_of, tools_of
from neuro_net.testing.cases.recording import Exchange, RecordedCall
from neuro_net.testing.model import ScriptedModel
from neuro_net.testing.script import Reply

AGAIN = "If that is meant, run with --record."
_DIFF_LINES = 12
_DIFF_WIDTH = 160


class Player:
    """An interceptor that lets each call through, and notes what the model was shown."""

    def __init__(self, placeholders: Placeholders) -> None:
        self.placeholders = placeholders
        self.prompts: list[str] = []
        self.offered: set[str] = set()
        """The names of the tools that the case's own network showed its models."""
        self.outsider = ""
        """Who makes the calls that belong to no agent."""
        self.faults: list[str] = []
        """Kept here, since middleware may swallow the error that a call raises."""

    async def __call__(self, route: Route, messages: list[BaseMessage], options: Options) -> AIMessage:
        agent = self.outsider
        if isinstance(frame := current_host.get(), Frame):
            agent = origin_text(frame)
            self.placeholders.learn("sly_data", frame.run.sly_data_copies)
            self.offered.update(tool.get("name", "") for tool in tools_of(options) if not frame.muted)
        self.prompts.append(prompt := prompt_of(messages, options))
        reply = await self.answer(agent, trimmed(prompt), route, messages, options)
        # Middleware may quote a conversation to a model, ids and all.
        ids = [call["id"] or "" for call in (*reply.tool_calls, *reply.invalid_tool_calls)]
        self.placeholders.learn(CALL_ID, [each for each in ids if len(each) >= 8])
        return reply

    async def answer(
        self, agent: str, prompt: str, route: Route, messages: list[BaseMessage], options: Options
    ) -> AIMessage:
        return await route.send(messages, options)

    def leftover(self) -> str | None:
        """Say what should have been asked for by the end of the run, and was not."""
        return None


class Scripted(Player):
    def __init__(self, placeholders: Placeholders, script: Sequence[Reply], models: Models) -> None:
        super().__init__(placeholders)
        self._model = ScriptedModel(script, record=False)
        self._route = models.adopt(self._model).route

    async def answer(
        self, agent: str, prompt: str, route: Route, messages: list[BaseMessage], options: Options
    ) -> AIMessage:
        return await self._route.send(messages, options)

    def leftover(self) -> str | None:
        unused = len(self._model.unused)
        return f"no model asked for the last {unused} of the script's replies" if unused else None


class Recorder(Player):
    def __init__(self, placeholders: Placeholders) -> None:
        super().__init__(placeholders)
        self.exchanges: list[Exchange] = []

    async def answer(
        self, agent: str, prompt: str, route: Route, messages: list[BaseMessage], options: Options
    ) -> AIMessage:
        hidden, bindings = self.placeholders.hide_prompt(prompt)
        # It stays cancelled unless the call ends, and it keeps the place that its start gave it.
        exchange = Exchange(agent=agent, model=route.first.choice.label, prompt=hidden, error=Code.CANCELLED)
        self.exchanges.append(exchange)

        def hide(text: str) -> str:
            return self.placeholders.hide(text, bindings)

        try:
            reply = await route.send(messages, options)
        except TurnError as error:
            frame = current_host.get()
            exchange.reply = hide(
                frame.run.mask(error.message) if isinstance(frame, Frame) else error.message
            )
            exchange.error, exchange.overflow = error.code, isinstance(error, OverflowTurnError)
            raise
        exchange.error, exchange.reply = None, hide(str(reply.text))
        exchange.calls = [RecordedCall(tool=name, args=hide(args)) for name, args in calls_of(reply)]
        if structured := reply.additional_kwargs.get(STRUCTURED):
            exchange.parsed = hide(as_json(structured["parsed"]))
            if failure := structured.get("parsing_error"):
                exchange.parsing_error = hide(str(failure))
        if (reason := reply.response_metadata.get("finish_reason")) not in ("stop", "tool_calls"):
            exchange.finish_reason = reason and str(reason)
        if usage := reply.usage_metadata:
            exchange.input_tokens, exchange.output_tokens = usage["input_tokens"], usage["output_tokens"]
        return reply


class Replayer(Player):
    """Finds each reply by its prompt, so the order of parallel calls does not matter."""

    def __init__(self, placeholders: Placeholders, exchanges: Sequence[Exchange]) -> None:
        super().__init__(placeholders)
        self._left = dict(enumerate(exchanges, 1))

    async def answer(
        self, agent: str, prompt: str, route: Route, messages: list[BaseMessage], options: Options
    ) -> AIMessage:
        if host := current_host.get():
            host.start_model_call()
        # Two calls of one agent may have had the same prompt and different replies.
        for number, exchange in sorted(self._left.items(), key=lambda each: each[1].agent != agent):
            if (bindings := self.placeholders.fit(exchange.prompt, prompt)) is not None:
                del self._left[number]
                break
        else:
            self.faults.append(self._misfit(agent, self.placeholders.hide_prompt(prompt)[0]))
            stop = host.run.fail if isinstance(host, Frame) else TurnError  # So that nothing tries again.
            raise stop(Code.MODEL_ERROR, "the recording does not fit")
        if exchange.error:
            kind = OverflowTurnError if exchange.overflow else TurnError
            raise kind(exchange.error, reveal(exchange.reply, bindings))
        reply = _rebuilt(exchange, number, bindings, options)
        if options.sink and reply.text:
            options.sink(str(reply.text))
        if host:
            count_reply(host, route.first.choice, reply)
        return reply

    def leftover(self) -> str | None:
        agents = dict.fromkeys(each.agent for each in self._left.values() if each.error is not Code.CANCELLED)
        return f"recorded model calls of {', '.join(agents)} were not made. {AGAIN}" if agents else None

    def _misfit(self, agent: str, prompt: str) -> str:
        own = [each for each in self._left.values() if each.agent == agent]
        if not own:
            return f"{agent} made a model call that is not in the recording. {AGAIN}"
        lines = prompt.split("\n")
        nearest = max(own, key=lambda each: SequenceMatcher(None, each.prompt.split("\n"), lines).ratio())
        changes = _diff(nearest.prompt, prompt)
        return f"the prompt of {agent} has changed since it was recorded:\n{changes}\n{AGAIN}"


def _rebuilt(exchange: Exchange, number: int, bindings: Bindings, options: Options) -> AIMessage:
    calls = [
        RawCall(f"call_replayed_{number:04}_{index:03}", call.tool, reveal(call.args, bindings))
        for index, call in enumerate(exchange.calls)
    ]
    valid, invalid = sort_calls(calls, truncated=False)
    used, made = exchange.input_tokens, exchange.output_tokens
    reply = AIMessage(
        reveal(exchange.reply, bindings),
        tool_calls=valid,
        invalid_tool_calls=invalid,
        usage_metadata=UsageMetadata(input_tokens=used, output_tokens=made, total_tokens=used + made),
        response_metadata={"finish_reason": exchange.finish_reason or ("tool_calls" if calls else "stop")},
    )
    if options.structure is not None:
        parsed: Any = json.loads(reveal(exchange.parsed or "null", bindings))
        schema = options.structure["schema"]
        if parsed is not None and isinstance(schema, type) and issubclass(schema, BaseModel):
            parsed = schema.model_validate(parsed)
        error = exchange.parsing_error and OutputParserException(reveal(exchange.parsing_error, bindings))
        reply.additional_kwargs[STRUCTURED] = {"parsed": parsed, "parsing_error": error}
    return reply


def _diff(recorded: str, now: str) -> str:
    """The first changes, with long lines cut to where they differ."""
    lines = list(islice(unified_diff(recorded.splitlines(), now.splitlines(), n=1, lineterm=""), 3, None))
    old, new = (next((line[1:] for line in lines if line[0] == sign), "") for sign in "-+")
    same = sum(1 for _ in takewhile(bool, map(eq, old, new)))
    skip = max(same - _DIFF_WIDTH // 2, 0)
    shown = []
    for line in lines[:_DIFF_LINES]:
        sign, text = (" ", "…") if line.startswith("@@") else (line[0], line[1:])
        text = f"…{text[skip:]}" if skip and text in (old, new) else text
        shown.append(f"  {sign} {text[:_DIFF_WIDTH]}{'…' * (len(text) > _DIFF_WIDTH)}")
    return "\n".join(shown + ["    …"] * (len(lines) > _DIFF_LINES))
