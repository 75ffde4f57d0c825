"""Takes one call through a config's models: keys, fallbacks, the timeout, retries and usage."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage

from neuro_net.errors import Code, TurnError
from neuro_net.events import Json, Usage
from neuro_net.runtime.importing import ImportFailure, import_object
from neuro_net.runtime.models.calls import Options, Sink
from neuro_net.runtime.models.choices import Choice
from neuro_net.runtime.models.class_backend import call_class
from neuro_net.runtime.models.classes import build
from neuro_net.runtime.models.direct_backend import Endpoint, goes_direct, with_openai_defaults
from neuro_net.runtime.models.failures import Failure, OverflowTurnError, describe
from neuro_net.runtime.models.host import ModelHost, current_host
from neuro_net.runtime.models.openai_wire import UnusualRequestError
from neuro_net.runtime.models.pool import Clients, Pool
from neuro_net.runtime.models.providers import CHAT_OPENAI
from neuro_net.runtime.models.structured import with_parsed
from neuro_net.telemetry.watch import ModelCall

FIRST_DELAY = 0.5
MAX_DELAY = 8.0
MAX_RETRY_AFTER = 60.0
"""A provider that asks for a longer wait is not tried again in this call."""

Interceptor = Callable[["Route", list[BaseMessage], Options], Awaitable[AIMessage]]
interceptor: ContextVar[Interceptor | None] = ContextVar("interceptor", default=None)
"""Takes every model call made in this context, so that a test can record it or answer it."""


class Candidate:
    """One model that a call may go to."""

    def __init__(self, choice: Choice, adopted: BaseChatModel | None = None) -> None:
        self.choice = choice
        self.adopted = adopted
        self._direct = goes_direct(choice)
        self.unavailable = _obstacle(choice)

    def obstacle(self, supplied: Json) -> str | None:
        """Why this model cannot be tried, given the request's `sly_data.llm_config`."""
        if self.unavailable or not self.choice.from_request:
            return self.unavailable
        keys = self.choice.from_request.values()
        missing = [f"sly_data.llm_config.{key}" for key in keys if not _is_given(supplied.get(key))]
        return f"{self.choice.label} needs {' and '.join(missing)} in the request" if missing else None

    async def warm(self, clients: Clients) -> None:
        if self.unavailable or self.adopted:
            return
        if not self._direct:
            with suppress(ImportFailure):  # A call reports it.
                await asyncio.to_thread(import_object, self.choice.class_path)
        elif self.choice.args["base_url"].startswith("https"):
            await clients.tls()

    async def call(
        self,
        clients: Clients,
        supplied: Json,
        messages: list[BaseMessage],
        options: Options,
        sink: Sink | None,
    ) -> AIMessage:
        choice = self.choice
        if self._direct:
            endpoint = Endpoint(choice.model, self._args(supplied)) if choice.from_request else self._endpoint
            try:
                request = endpoint.request(messages, options, stream=sink is not None)
            except UnusualRequestError:
                pass
            else:
                reply = await endpoint.call(clients, request, sink)
                return with_parsed(reply) if options.structure else reply
        if (model := self.adopted) is None:
            key = (self._identity, *(supplied[name] for name in choice.from_request.values()))
            model = await clients.model(key, lambda: build(choice, self._args(supplied), clients.sdk_client))
        return await call_class(model, choice, messages, options, sink)

    @cached_property
    def _endpoint(self) -> Endpoint:
        return Endpoint(self.choice.model, self._args({}))

    @cached_property
    def _identity(self) -> str:
        choice = self.choice
        return repr((choice.class_path, choice.model, choice.args, choice.from_request, choice.common))

    def _args(self, supplied: Json) -> Json:
        choice = self.choice
        args = choice.args | {name: supplied[key].strip() for name, key in choice.from_request.items()}
        return with_openai_defaults(args) if choice.provider and choice.class_path == CHAT_OPENAI else args


def _is_given(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _obstacle(choice: Choice) -> str | None:
    if (provider := choice.provider) is None:
        return None
    if choice.lacks_key:
        variable = provider.variables["api_key"][0]
        return f"{choice.label} needs a key: set {variable} in the environment or in .env"
    return f"{choice.label} {provider.install_hint}" if provider.extra and not provider.installed else None


class _Tap:
    """Watches a sink, to know whether the client has seen anything, and whose fault an exception is."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self.used = False
        self.error: Exception | None = None

    def send(self, text: str) -> None:
        if text:
            self.used = True
            try:
                self._sink(text)
            except Exception as error:
                self.error = error
                raise


@dataclass(frozen=True, eq=False)
class Route:
    groups: Sequence[Sequence[Candidate]]
    """Tried in order; the members of a group in random order."""
    max_retries: int
    pool: Pool

    @property
    def first(self) -> Candidate:
        """The model that a call is expected to go to."""
        candidates = [each for group in self.groups for each in group]
        return next((each for each in candidates if not each.unavailable), candidates[0])

    async def warm(self) -> None:
        self.pool.note_loop()
        clients = await self.pool.clients()
        for group in self.groups:
            for candidate in group:
                await candidate.warm(clients)

    async def call(self, messages: list[BaseMessage], options: Options) -> AIMessage:
        return await (interceptor.get() or Route.send)(self, messages, options)

    async def send(self, messages: list[BaseMessage], options: Options) -> AIMessage:
        """Try each model once. Then spend the retries on those whose failure may pass, soonest first."""
        host = current_host.get()
        supplied = host.sly_data.get("llm_config") if host else None
        supplied = supplied if isinstance(supplied, dict) else {}
        untried = self._usable(supplied)
        if host:
            host.start_model_call()
        clients = await self.pool.clients()
        tap = _Tap(options.sink) if options.sink else None
        failures: dict[Candidate, Failure] = {}
        ready_at: dict[Candidate, float] = {}
        retries = 0
        while untried or (ready_at and retries < self.max_retries):
            if untried:
                candidate = untried.pop(0)
            else:
                candidate = min(ready_at, key=ready_at.__getitem__)
                retries += 1
                await asyncio.sleep(ready_at.pop(candidate) - time.monotonic())
            choice = candidate.choice
            try:
                with ModelCall(choice.label) as watched:
                    async with asyncio.timeout(choice.timeout):
                        reply = await candidate.call(
                            clients, supplied, messages, options, tap.send if tap else None
                        )
                    usage = watched.usage = _usage_of(choice, reply)
            except Exception as error:
                if tap and tap.error:
                    raise tap.error from tap.error.__cause__
                if isinstance(error, TurnError):
                    raise
                failure = failures[candidate] = describe(choice.label, error, choice.timeout)
                if tap and tap.used:
                    break
                if failure.transient and (failure.retry_after or 0) <= MAX_RETRY_AFTER:
                    ready_at[candidate] = time.monotonic() + _delay(failure, retries)
            else:
                if host:
                    host.record_usage(choice.label, usage, watched.seconds)
                return reply
        raise _give_up(list(failures.values()))

    def _usable(self, supplied: Json) -> list[Candidate]:
        candidates = [
            each
            for group in self.groups
            for each in (random.sample(group, len(group)) if group[1:] else group)
        ]
        if usable := [each for each in candidates if not each.obstacle(supplied)]:
            return usable
        reasons = dict.fromkeys(str(each.obstacle(supplied)) for each in candidates)
        lacks_key = any(each.choice.lacks_key or each.choice.from_request for each in candidates)
        raise TurnError(Code.MISSING_KEY if lacks_key else Code.MODEL_ERROR, "; ".join(reasons))


def _delay(failure: Failure, retries: int) -> float:
    if failure.retry_after is not None:
        return failure.retry_after
    return min(FIRST_DELAY * 2.0 ** min(retries, 16), MAX_DELAY) * random.uniform(0.75, 1)


def count_reply(host: ModelHost, choice: Choice, reply: AIMessage) -> None:
    host.record_usage(choice.label, _usage_of(choice, reply), 0.0)


def _usage_of(choice: Choice, reply: AIMessage) -> Usage:
    if not (counts := reply.usage_metadata):
        return Usage()
    tokens = counts["input_tokens"], counts["output_tokens"], counts["total_tokens"]
    return Usage(0, *tokens, choice.facts.cost(counts))


def _give_up(failures: list[Failure]) -> TurnError:
    codes = {failure.code for failure in failures}
    kind = OverflowTurnError if any(failure.overflow for failure in failures) else TurnError
    error = kind(
        codes.pop() if len(codes) == 1 else Code.MODEL_ERROR,
        "; ".join(dict.fromkeys(failure.message for failure in failures)),
        retry_after=min(
            (each.retry_after for each in failures if each.retry_after is not None), default=None
        ),
    )
    error.__cause__ = failures[-1].cause
    return error
