"""One middleware instance in one agent call: runs its hooks, and reports what they did."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable
from time import perf_counter
from typing import TYPE_CHECKING, Any

from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from neuro_net.context import OutputFilter
from neuro_net.events import MiddlewareRun

if TYPE_CHECKING:
    from neuro_net.runtime.frame import Frame
    from neuro_net.runtime.middleware.plan import Middleware, Plan

log = logging.getLogger(__name__)

CLOSE_SECONDS = 5.0

Handler = Callable[[Any], Awaitable[Any]]


class Layer:
    __slots__ = ("frame", "instance", "plan", "reach")

    def __init__(self, plan: Plan, instance: Middleware, frame: Frame) -> None:
        self.plan = plan
        self.instance = instance
        self.frame = frame
        self.reach = plan.traits.reach(instance)

    def output_filter(self) -> OutputFilter | None:
        return self.instance.output_filter()  # type: ignore[attr-defined, no-any-return]

    async def step(self, name: str, state: dict[str, Any], runtime: Any) -> Any:
        """Run a node hook, and return its update."""
        hook, started = self.plan.hooks[name], perf_counter()
        method = getattr(self.instance, hook.method)
        extras = [get_config() if each == "config" else runtime for each in hook.takes]
        try:
            if hook.is_async:
                update = await method(state, *extras)
            else:
                update = await _settled(await self.frame.run.resources.threads.run(method, state, *extras))
        except (Exception, SystemExit) as error:
            raise self._failed(name, error, started)  # noqa: B904
        if self.frame.tracing:
            jumped = isinstance(update, dict) and update.get("jump_to")
            self._report(
                name, "jumped" if jumped else "changed" if update else "passed", started, _keys(update)
            )
        return update

    async def wrap(self, name: str, request: Any, handler: Handler) -> Any:
        """Run a wrap hook around the handler."""
        hook, started = self.plan.hooks[name], perf_counter()
        method = getattr(self.instance, hook.method)
        inner = _Watched(handler, request) if self.frame.tracing else None
        try:
            if hook.is_async or hook.method != name:
                result = await method(request, inner or handler)
            else:
                result = await self.frame.run.resources.threads.wrap(method, request, inner or handler)
        except (Exception, SystemExit) as error:
            if inner and error is inner.outcome:
                raise
            raise self._failed(name, error, started + (inner.seconds if inner else 0))  # noqa: B904
        if inner:
            self._report(name, inner.effect(result), started + inner.seconds, inner.changed)
        return result

    def _failed(self, hook: str, error: BaseException, started: float) -> BaseException:
        """The exception goes on as it is, for outer middleware to handle, with a note of where it arose."""
        if isinstance(error, GraphBubbleUp):
            return error
        if isinstance(error, SystemExit):
            error = RuntimeError("it tried to exit the process")
        self.frame.run.culprits.setdefault(error, f"{self.plan.name}.{hook}")
        if self.frame.tracing:
            self._report(hook, "blocked", started)
        return error

    def _report(self, hook: str, effect: Any, started: float, changed: Iterable[str] = ()) -> None:
        name, seconds = self.plan.name, perf_counter() - started
        self.frame.emit(
            MiddlewareRun(name=name, hook=hook, effect=effect, seconds=seconds, changed=tuple(changed))
        )

    async def close(self) -> None:
        try:
            await close_middleware(self.instance)
        except Exception as error:
            log.error("%s.aclose failed: %s", self.plan.name, self.frame.explain(error))


async def close_middleware(instance: object) -> None:
    if aclose := getattr(instance, "aclose", None):
        async with asyncio.timeout(CLOSE_SECONDS):
            await _settled(aclose())


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _keys(update: Any) -> list[str]:
    return [key for key in update if key != "jump_to"] if isinstance(update, dict) else []


def _differs(new: Any, old: Any) -> bool:
    return new is not old and bool(new != old)


class _Watched:
    """A handler that remembers how a wrap hook used it."""

    def __init__(self, handler: Handler, request: Any) -> None:
        self._handler = handler
        self._request = request
        self._calls = 0
        self.changed: dict[str, None] = {}
        self.seconds = 0.0
        self.outcome: Any = None

    async def __call__(self, request: Any) -> Any:
        self._calls += 1
        given = vars(self._request)
        self.changed |= {key: None for key, new in vars(request).items() if _differs(new, given.get(key))}
        started = perf_counter()
        try:
            self.outcome = await self._handler(request)
        except Exception as error:
            self.outcome = error
            raise
        finally:
            self.seconds += perf_counter() - started
        return self.outcome

    def effect(self, result: Any) -> str:
        if not self._calls:
            return "blocked"
        if self._calls > 1 or _differs(result, self.outcome):
            self.changed["response"] = None
        return "changed" if self.changed else "passed"
