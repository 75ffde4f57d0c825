"""Reads what a constructor accepts, with its type hints resolved as far as they can be."""

import collections.abc
import inspect
import sys
import typing
from dataclasses import dataclass
from functools import cache
from inspect import Parameter
from pathlib import Path
from typing import Any

import langchain.agents.middleware
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from pydantic import BaseModel

# Names that modules tend to import only for type checkers, and so lack when hints are resolved.
_USUAL_NAMES = {
    **vars(typing),
    **vars(collections.abc),
    **vars(langchain.agents.middleware),
    **{each.__name__: each for each in (BaseChatModel, BaseTool, Path)},
}


@dataclass(frozen=True, slots=True)
class Signature:
    parameters: dict[str, Parameter]
    """In order, without `self` and `**kwargs`."""
    open: bool
    """Whether it takes keywords beyond those."""


@cache
def signature_of(target: Any) -> Signature:
    if not inspect.isclass(target):
        return _of_function(target, target.__module__)
    if issubclass(target, BaseModel):  # It checks its own values, and may take them by alias.
        fields = [each.alias or name for name, each in target.model_fields.items()]
        names = filter(str.isidentifier, (*fields, *target.model_fields))
        parameters = {
            name: Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Any) for name in names
        }
        return Signature(parameters, open=True)
    parameters = {}
    is_open = False
    for owner in (each for each in target.__mro__[:-1] if "__init__" in vars(each)):
        own = _of_function(owner.__init__, owner.__module__, skip=1)
        for name, each in own.parameters.items():
            # A subclass that passes `**kwargs` on may itself supply what its base requires.
            optional = is_open and each.kind is not each.VAR_POSITIONAL
            parameters.setdefault(name, each.replace(default=None) if optional else each)
        # LangChain's catch-alls are for deprecated names, and swallow misspelt ones.
        if not own.open or owner.__module__.startswith("langchain."):
            break
        is_open = True
    return Signature(parameters, is_open)


def resolve(hint: Any, module: str) -> Any:
    """Return the type that a hint stands for, or Any if that cannot be told."""
    holder = type("Holder", (), {"__annotations__": {"value": hint}})
    names = {**_USUAL_NAMES, **getattr(sys.modules.get(module), "__dict__", {})}
    try:
        return (
            Any
            if hint is Parameter.empty
            else typing.get_type_hints(holder, names, include_extras=True)["value"]
        )
    except Exception:
        return Any


def _of_function(function: Any, module: str, skip: int = 0) -> Signature:
    found = list(inspect.signature(function).parameters.values())[skip:]
    named = [each for each in found if each.kind is not each.VAR_KEYWORD]
    parameters = {each.name: each.replace(annotation=resolve(each.annotation, module)) for each in named}
    return Signature(parameters, open=len(named) < len(found))
