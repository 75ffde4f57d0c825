"""The injected `variables`: values that a conversation keeps, and that its client sees."""

from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from neuro_net.events import Json


@dataclass(slots=True)
class Variables:
    public: Json = field(default_factory=dict)
    private: dict[str, Json] = field(default_factory=dict)
    """By agent: those whose names begin with `_`."""
    veiled: set[str] = field(default_factory=set)
    """Those assigned beneath a guard that has not read them, which the client is therefore not shown."""

    @property
    def shown(self) -> Json:
        return {name: value for name, value in self.public.items() if name not in self.veiled}


class VariablesView(MutableMapping[str, Any]):
    """What one agent, its middleware and its tools see."""

    def __init__(self, variables: Variables, agent: str) -> None:
        self._public = variables.public
        self._private = variables.private.setdefault(agent, {})

    def _home(self, name: str) -> Json:
        return self._private if name.startswith("_") else self._public

    def __getitem__(self, name: str) -> Any:
        return self._home(name)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._home(name)[name] = value

    def __delitem__(self, name: str) -> None:
        del self._home(name)[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._public, *self._private])

    def __len__(self) -> int:
        return len(self._public) + len(self._private)
