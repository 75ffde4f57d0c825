"""A model that follows a script, in-process or as an OpenAI-compatible endpoint."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neuro_net.testing.endpoint import ScriptedEndpoint
    from neuro_net.testing.model import ScriptedModel
    from neuro_net.testing.script import Call, Reply, Request, ScriptError

__all__ = ["Call", "Reply", "Request", "ScriptError", "ScriptedEndpoint", "ScriptedModel"]

# pytest imports this package for its plugin in every project, and LangChain takes a second to import.
_HOMES = {"ScriptedEndpoint": "endpoint", "ScriptedModel": "model"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'script')}"), name)
