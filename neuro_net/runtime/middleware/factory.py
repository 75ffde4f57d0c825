"""Turns an ordered list of `{ class, args }` entries into LangChain middleware."""

from collections.abc import Iterable
from typing import Any

from neuro_net.config.schema import MiddlewareSpec
from neuro_net.errors import ConfigError, Problem
from neuro_net.events import Json
from neuro_net.runtime.binding.binder import Binder
from neuro_net.runtime.middleware.plan import Middleware, Plan
from neuro_net.runtime.models import Models


class MiddlewareFactory:
    """Resolves and checks the entries once; then makes fresh instances for each agent call.

    Raises ConfigError with every problem found.
    """

    def __init__(self, entries: Iterable[MiddlewareSpec | Json], binder: Binder | None = None) -> None:
        binder = binder or Binder(Models())
        self.plans: list[Plan] = []
        problems: list[Problem] = []
        for entry in entries:
            try:
                self.plans.append(Plan.of(MiddlewareSpec.model_validate(entry), binder))
            except ConfigError as error:
                problems += error.problems
        if problems:
            raise ConfigError(*problems)

    def create(self, **live: Any) -> list[Middleware]:
        """Return instances, outermost first. `live` holds the objects to inject, by name."""
        if missing := sorted({name for plan in self.plans for name in plan.needs} - live.keys()):
            raise ConfigError(f"the middleware needs {', '.join(missing)}")
        return [plan.build(live) for plan in self.plans]
