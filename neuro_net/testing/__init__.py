"""A model that follows a script, in-process or as an OpenAI-compatible endpoint."""

from typing import TYPE_CHECKING, Any

from neuro_net.testing.endpoint import ScriptedEndpoint
from neuro_net.testing.script import Call, Reply, Request, ScriptError

if TYPE_CHECKING:
    from neuro_net.testing.model import ScriptedModel

__all__ = ["Call", "Reply", "Request", "ScriptError", "ScriptedEndpoint", "ScriptedModel"]


def __getattr__(name: str) -> Any:
    # LangChain takes a second to import, which the endpoint need not pay.
    if name != "ScriptedModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from neuro_net.testing.model import ScriptedModel

    return ScriptedModel
