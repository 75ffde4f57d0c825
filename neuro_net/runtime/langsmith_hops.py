"""Keeps LangSmith's bookkeeping on the event loop while it has nothing to record.

`create_agent` passes every wrap hook through LangSmith, which goes to the default thread pool twice a
call even with tracing off. That costs a tenth of a turn, and would stall every agent if the pool filled.
"""

from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any

import langsmith
from langsmith.utils import tracing_is_enabled


async def _run(
    in_thread: Callable[..., Awaitable[Any]],
    context: Context,
    work: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if tracing_is_enabled():
        return await in_thread(context, work, *args, **kwargs)
    return context.run(work, *args, **kwargs)


def avoid_thread_hops() -> None:
    langsmith.set_runtime_overrides(aio_to_thread=_run)
