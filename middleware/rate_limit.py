"""Limits turns, model calls or tokens in each period."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from pydantic import NonNegativeFloat, PositiveInt

from neuro_net.context import ANONYMOUS, ActivationCapsule, Caller
from neuro_net.errors import Code, TurnError
from neuro_net.events import Json

from .counters import Counters, StoredCounters, redis_counters

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}


@dataclass
class _Account:
    """One turn's dealings with one limit, which all its agents share."""

    key: str
    admitted: bool = False
    admitting: asyncio.Lock = field(default_factory=asyncio.Lock)
    charged: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By agent and unit."""


class RateLimitMiddleware(AgentMiddleware):
    """Waits up to `max_wait` seconds for room, or refuses with `rate_limited` and a time to retry."""

    streams = True
    checked_at_load = True
    outside_graph = True

    def __init__(
        self,
        activation_capsule: ActivationCapsule,
        caller: Caller,
        sly_data: Json,
        origin: list[Json],
        *,
        turns: PositiveInt | None = None,
        model_calls: PositiveInt | None = None,
        tokens: PositiveInt | None = None,
        period: Literal["second", "minute", "hour", "day"] | PositiveInt = "minute",
        per: Literal["network", "caller"] | None = None,
        sly_data_key: str | None = None,
        max_wait: NonNegativeFloat = 0,
        storage: str | None = None,
    ) -> None:
        given = {"turns": turns, "model calls": model_calls, "tokens": tokens}
        self._limits = {unit: limit for unit, limit in given.items() if limit}
        if not self._limits:
            raise ValueError("give turns, model_calls or tokens")
        if sly_data_key and per == "network":
            raise ValueError("sly_data_key tells callers apart, so it needs per = caller")
        self._capsule = activation_capsule
        self._caller = caller
        self._sly_data = sly_data
        self._origin = origin
        self._period = _SECONDS[period] if isinstance(period, str) else period
        self._per_caller = per == "caller" or bool(sly_data_key)
        self._sly_data_key = sly_data_key
        self._max_wait = max_wait
        self._redis = redis_counters(storage) if storage else None
        self._rule = (*self._limits.items(), self._period, self._per_caller, sly_data_key, bool(storage))

    async def abefore_agent(self, state: Any, runtime: Any) -> None:
        account = self._account
        if "turns" in self._limits:
            async with account.admitting:
                if not account.admitted:
                    await self._admit("turns", 1)
                    account.admitted = True

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        if not self._capsule.has_model:
            return await handler(request)
        await self._settle()
        if "tokens" in self._limits:
            await self._admit("tokens", 0)
        if "model calls" in self._limits:
            await self._admit("model calls", 1)
            self._account.charged[self._agent, "model calls"] += 1
        response = await handler(request)
        await self._settle()
        return response

    async def aclose(self) -> None:
        await self._settle()

    async def _admit(self, unit: str, amount: int) -> None:
        """Tokens are not known beforehand, so their `amount` is 0: any room is enough."""
        key, limit = f"{self._account.key}/{unit}", self._limits[unit]
        deadline = time.monotonic() + self._max_wait
        while wait := await self._counters.add(key, self._period, amount, limit):
            if time.monotonic() + wait > deadline:
                whose = "this caller's" if self._per_caller else "the network's"
                message = f"{whose} rate limit of {limit} {unit} in {self._period} s is reached"
                raise TurnError(Code.RATE_LIMITED, message, retry_after=wait)
            await asyncio.sleep(wait)

    async def _settle(self) -> None:
        """Charge what the agent has used and not paid for, which includes its middleware's model calls."""
        if self._limits.keys() == {"turns"}:
            return
        shares, charged = self._capsule.usage.agents, self._account.charged
        if used := shares.get(f"/{self._capsule.network}/{self._agent}") or shares.get(self._agent):
            for unit, total in (("model calls", used.model_calls), ("tokens", used.total_tokens)):
                if unit in self._limits and (due := total - charged[self._agent, unit]) > 0:
                    charged[self._agent, unit] = total
                    await self._counters.add(f"{self._account.key}/{unit}", self._period, due, math.inf)

    @property
    def _agent(self) -> str:
        return str(self._origin[-2]["tool"])  # The last step is this middleware.

    @cached_property
    def _counters(self) -> Counters:
        if self._redis:
            return self._redis
        state = self._capsule.network_state
        if Counters not in state:
            state[Counters] = StoredCounters(self._capsule.network_store)
        counters: Counters = state[Counters]
        return counters

    @cached_property
    def _account(self) -> _Account:
        rule, state = (RateLimitMiddleware, self._capsule.network, self._rule), self._capsule.turn_state
        if rule not in state:
            # Hashed, so that a key is short, and the store holds no address or sly_data in clear.
            state[rule] = _Account(sha256(ascii((*rule[1:], self._who())).encode()).hexdigest()[:32])
        account: _Account = state[rule]
        return account

    def _who(self) -> tuple[str, ...]:
        if not self._per_caller:
            return ()
        caller = self._caller
        if self._sly_data_key and (named := self._sly_data.get(self._sly_data_key)) is not None:
            return caller.tenant, caller.subject, "named", str(named)
        return caller.tenant, caller.subject, caller.address if caller.subject == ANONYMOUS.subject else ""
