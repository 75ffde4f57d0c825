"""Finds the object that a dotted path names, and says truly why when it cannot."""

import traceback
from importlib import import_module
from typing import Any

from neuro_net.errors import NeuroNetError, did_you_mean


class ImportFailure(NeuroNetError):  # noqa: N818
    """`absent` tells a module that does not exist from one that exists and is broken."""

    def __init__(self, message: str, *, absent: bool = False) -> None:
        super().__init__(message)
        self.absent = absent


def import_object(path: str) -> Any:
    module_name, _, name = path.rpartition(".")
    if not module_name or not all(part.isidentifier() for part in path.split(".")):
        raise ImportFailure(f"'{path}' is not a dotted path such as package.module.Name")
    try:
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            message = f"cannot import '{path}': there is no module '{error.name}'"
            raise ImportFailure(message, absent=True) from error
        raise ImportFailure(f"cannot import '{path}': {_cause(error)}") from error
    try:
        return getattr(module, name)
    except AttributeError:
        hint = did_you_mean(name, dir(module))
        raise ImportFailure(
            f"cannot import '{path}': '{module_name}' has no '{name}'{hint}", absent=True
        ) from None


def _cause(error: BaseException) -> str:
    cause = f"{type(error).__name__}: {error}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    if not frames or isinstance(error, SyntaxError):
        return cause
    return f"{cause} (at {frames[-1].filename}:{frames[-1].lineno})"
