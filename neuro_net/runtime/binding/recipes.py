"""A checked constructor call, from which any number of separate objects can be built."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from neuro_net.events import Json


@dataclass(frozen=True, slots=True)
class Recipe:
    target: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Json
    injected: tuple[str, ...] = ()

    def build(self, live: Mapping[str, Any]) -> Any:
        return self.bound(live)()

    def bound(self, live: Mapping[str, Any]) -> "partial[Any]":
        injected = {name: live[name] for name in self.injected}
        return partial(self.target, *_fresh(self.args, live), **_fresh(self.kwargs, live), **injected)

    def parts(self) -> Iterator["Recipe"]:
        """This recipe, and those among its arguments."""
        yield self
        pending = [self.args, self.kwargs]
        while pending:
            value: Any = pending.pop()
            if isinstance(value, Recipe):
                yield from value.parts()
            elif type(value) in (dict, list, tuple):
                pending.extend(value.values() if isinstance(value, dict) else value)

    @property
    def needs(self) -> tuple[str, ...]:
        """The live objects that building takes."""
        return tuple(dict.fromkeys(name for part in self.parts() for name in part.injected))


def _fresh(value: Any, live: Mapping[str, Any]) -> Any:
    """Containers are copied, so that an object that edits an argument shares nothing with the next."""
    kind = type(value)
    if kind is dict:
        return {key: _fresh(item, live) for key, item in value.items()}
    if kind in (list, tuple, set):
        return kind(_fresh(item, live) for item in value)
    return value.build(live) if kind is Recipe else value
