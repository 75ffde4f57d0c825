"""Constructs LangChain's chat model classes."""

import inspect
import os
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel

from neuro_net.events import Json
from neuro_net.runtime.importing import import_object
from neuro_net.runtime.models.choices import TIMEOUT_KEYS, Choice

_PROXIES = ("openai_proxy", "anthropic_proxy")


def arguments_of(cls: type[BaseChatModel]) -> dict[str, Any]:
    """The names that a class's constructor takes, with their types."""
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
    accepted: Json = {p.name: Any for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    for name, field in cls.model_fields.items():
        accepted |= dict.fromkeys((name, field.alias or name), field.annotation)
    return accepted


def build(choice: Choice, args: Json, shared_client: Callable[[], Any]) -> BaseChatModel:
    """Import and construct a model, with its own retries off. Blocks."""
    cls: type[BaseChatModel] = import_object(choice.class_path)
    accepted = arguments_of(cls)
    ours: Json = {"max_retries": 0}
    if choice.provider is None:
        ours |= choice.common.model_dump(include={*TIMEOUT_KEYS, "streaming"}, exclude_unset=True)
        name = next((key for key in ("model", "model_name") if key in accepted), "model_name")
        if choice.model and (name in accepted or cls.model_config.get("extra") == "allow"):
            args = {name: choice.model, **args}
        return cls(**{key: value for key, value in ours.items() if key in accepted} | args)
    ours["model"] = choice.model
    if choice.provider.name == "gemini":
        ours["max_retries"] = 1  # It counts attempts.
    else:
        ours["timeout"] = int(choice.timeout) + 1  # So that the SDK's own does not strike first.
    proxied = any(args.get(key) or os.environ.get(key.upper()) for key in _PROXIES if key in accepted)
    if "http_async_client" in accepted and not proxied:  # The classes refuse a client beside their own proxy.
        ours["http_async_client"] = shared_client()
    return cls(**{key: value for key, value in (ours | args).items() if key in accepted})
