"""Keeps LangSmith out of turns. It would record each graph's input, which no middleware has yet seen."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import langsmith
from langchain.agents import factory


def untraced() -> AbstractContextManager[None]:
    """Holds for the tasks and threads that are started inside, whatever LANGSMITH_TRACING says."""
    return langsmith.tracing_context(enabled=False, parent=False)


@contextmanager
def without_spans() -> Iterator[None]:
    """While a graph is compiled. `create_agent` puts a LangSmith span round each wrap hook.

    With tracing off, those still take a tenth of a turn, and two trips to the default thread pool a call.
    """
    vars(factory)["traceable"] = _as_it_is
    try:
        yield
    finally:
        vars(factory)["traceable"] = langsmith.traceable


def _as_it_is(**_: Any) -> Callable[[Any], Any]:
    return lambda hook: hook
