"""Reads what a constructor accepts, with its type hints resolved as far as they can be."""

import collections.abc
import inspect
import sys
import typing
from dataclasses import InitVar, dataclass
from functools import cache
from inspect import Parameter
from pathlib import Path
from typing import Any

import langchain.agents.middleware
from langchain_core.decisions import BaseDecisionModel
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from neuro_net.runtime.injection import INJECTABLES

# Names that modules tend to import only for type checkers, and so lack when hints are resolved.
_USUAL_NAMES = {
    **vars(typing),
    **vars(collections.abc),
    **vars(langchain.agents.middleware),
    **{each.__name__: each for each in (BaseChatModel, BaseDecisionModel, BaseTool, Path)},
    **dict.fromkeys(("OnError", "AOnError"), collections.abc.Callable),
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
    if issubclass(target, BaseModel):
        return _of_model(target)
    constructors: list[Any] = [each for each in target.__mro__[:-1] if "__init__" in vars(each)]
    if not constructors and target.__new__ is not object.__new__:  # Such as a NamedTuple.
        return _of_function(target.__new__, target.__module__, skip=1)
    parameters: dict[str, Parameter] = {}
    is_open = False
    for owner in constructors:
        own = _of_function(owner.__init__, owner.__module__, skip=1)
        for name, each in own.parameters.items():
            # A subclass that passes `**kwargs` on may itself supply what its base requires.
            is_required = each.default is each.empty and each.kind is not each.VAR_POSITIONAL
            optional = is_open and is_required and name not in INJECTABLES
            parameters.setdefault(name, each.replace(default=None) if optional else each)
        # LangChain's catch-alls are for deprecated names, and swallow misspelt ones.
        if not own.open or owner.__module__.startswith("langchain."):
            break
        is_open = True
    return Signature(parameters, is_open)


def resolve(hint: Any, module: str) -> Any:
    """Return the type that a hint stands for, with Any for each part of it that cannot be told."""
    if hint is Parameter.empty:
        return Any
    holder = type("Holder", (), {"__annotations__": {"value": hint}})
    names = {**_USUAL_NAMES, **getattr(sys.modules.get(module), "__dict__", {})}
    while True:
        try:
            found = typing.get_type_hints(holder, {}, names, include_extras=True)["value"]
            return found.type if isinstance(found, InitVar) else found
        except Exception as error:
            if not isinstance(error, NameError) or not error.name or error.name in names:
                return Any
            names[error.name] = Any


def _of_model(model: type[BaseModel]) -> Signature:
    """A pydantic model with code that sees its input first may take anything, and is left to check it."""
    validators = model.__pydantic_decorators__
    is_free = model.__pydantic_custom_init__ or any(
        each.info.mode != "after" for each in validators.model_validators.values()
    )
    own_checks = {name for each in validators.field_validators.values() for name in each.info.fields}
    by_name = is_free or model.model_config.get("validate_by_name")
    parameters = {}
    for name, field in model.model_fields.items():
        names = {field.alias or name, name} if by_name else {field.alias or name}
        hint = Any if is_free or name in own_checks else field.rebuild_annotation()
        is_required = field.is_required() and not is_free and [*names] == [field.validation_alias or name]
        default = Parameter.empty if is_required else ...
        for each in filter(str.isidentifier, sorted(names)):
            parameters[each] = Parameter(each, Parameter.KEYWORD_ONLY, default=default, annotation=hint)
    has_odd_names = any(
        each.validation_alias not in (None, *parameters) for each in model.model_fields.values()
    )
    return Signature(parameters, is_free or has_odd_names or model.model_config.get("extra") == "allow")


def _of_function(function: Any, module: str, skip: int = 0) -> Signature:
    try:
        found = list(inspect.signature(function).parameters.values())[skip:]
    except ValueError:  # Written in C.
        return Signature({}, open=True)
    named = [each for each in found if each.kind is not each.VAR_KEYWORD]
    parameters = {each.name: each.replace(annotation=resolve(each.annotation, module)) for each in named}
    return Signature(parameters, open=len(named) < len(found))
