"""Finds the object that a dotted path names, and says truly why when it cannot."""

import traceback
from contextvars import ContextVar
from typing import Any

from neuro_net.errors import NeuroNetError, did_you_mean

loading = ContextVar("loading", default=False)
"""True while code that a network names is being imported."""


class ImportFailure(NeuroNetError):  # noqa: N818
    """`absent` tells a module that does not exist from one that exists and is broken."""

    def __init__(self, message: str, *, absent: bool = False) -> None:
        super().__init__(message)
        self.absent = absent


def import_object(path: str, package: str = "") -> Any:
    """With `package`, the path starts there. Its name comes from folders, so it may hold any character."""
    full = f"{package}.{path}" if package else path
    module_name, _, name = full.rpartition(".")
    if not module_name or not all(part.isidentifier() for part in path.split(".")):
        raise ImportFailure(f"'{path}' is not a dotted path such as package.module.Name")
    token = loading.set(True)
    try:
        # As `from module import name` does it, so that a path means the same in a file as in code.
        module = __import__(module_name, fromlist=[name])
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            message = f"cannot import '{full}': there is no module '{error.name}'"
            raise ImportFailure(message, absent=True) from error
        raise ImportFailure(f"cannot import '{full}': {_cause(error)}") from error
    finally:
        loading.reset(token)
    try:
        return getattr(module, name)
    except AttributeError:
        message = f"cannot import '{full}': '{module_name}' has no '{name}'{did_you_mean(name, dir(module))}"
        raise ImportFailure(message, absent=True) from None


def _cause(error: BaseException) -> str:
    cause = f"{type(error).__name__}: {error}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    if not frames or isinstance(error, SyntaxError):
        return cause
    return f"{cause} (at {frames[-1].filename}:{frames[-1].lineno})"
