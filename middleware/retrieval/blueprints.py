"""Objects that a file describes, and that are built on first use: building one may need a key."""

import inspect
import json
import re
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from neuro_net.errors import did_you_mean

Blueprint = dict[str, Callable[..., Any] | dict[str, object]]
"""The hint for a `{ class, args }` whose class is imported at load, but not called."""

T = TypeVar("T")

_SECRET = re.compile(r"key|token$|secret|password|credential", re.IGNORECASE)


class Deferred(Generic[T]):
    def __init__(self, role: str, blueprint: Blueprint, kind: type[Any]) -> None:
        maker, args = blueprint.get("class"), blueprint.get("args", {})
        if not (callable(maker) and isinstance(args, dict) and blueprint.keys() <= {"class", "args"}):
            raise ValueError(f"`{role}` must be a {{ class, args }} object")
        if inspect.isclass(maker) and not issubclass(maker, kind):
            raise ValueError(f"`{role}` must be a LangChain {kind.__name__}, which {maker.__name__} is not")
        _check_arguments(role, maker, args)
        self.maker, self.args = maker, args
        self._built: T | None = None
        self._building = threading.Lock()

    @property
    def identity(self) -> str:
        """The same in every process, and after a change of keys."""
        plain = {name: value for name, value in self.args.items() if not _SECRET.search(name)}
        described = [self.maker.__module__, self.maker.__qualname__, plain]
        return json.dumps(described, sort_keys=True, default=lambda value: type(value).__name__)

    def get(self) -> T:
        """It may block, so call it in a thread."""
        with self._building:
            if self._built is None:
                self._built = self.maker(**self.args)
            return self._built


def _check_arguments(role: str, maker: Callable[..., Any], args: dict[str, object]) -> None:
    if not (inspect.isclass(maker) and issubclass(maker, BaseModel)):
        try:
            inspect.signature(maker).bind(**args)
        except TypeError as error:
            raise ValueError(f"`{role}`: {error}") from None
    elif maker.model_config.get("extra") != "allow":  # Pydantic would drop a misspelt name in silence.
        known = {*maker.model_fields, *inspect.signature(maker).parameters}
        if unknown := next((name for name in args if name not in known), None):
            raise ValueError(f"`{role}` has no argument '{unknown}'{did_you_mean(unknown, known)}")
