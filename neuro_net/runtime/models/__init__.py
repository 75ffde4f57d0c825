"""Chat models, made from `llm_config`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neuro_net.runtime.models.managed import ManagedModel
    from neuro_net.runtime.models.registry import Models

__all__ = ["ManagedModel", "Models"]

_HOMES = {"ManagedModel": "managed", "Models": "registry"}


def __getattr__(name: str) -> Any:
    # Late, so that `providers` and `host` can be imported without LangChain.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
