"""Checks a file's `args` against a constructor, and converts them to what its type hints ask for."""

import collections.abc as abc
import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.machinery import PathFinder
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NotRequired, Required, TypeVar, Union, get_args, get_origin

from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from pydantic import BaseModel
from typing_extensions import is_protocol, is_typeddict

from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, did_you_mean
from neuro_net.events import Json
from neuro_net.runtime.binding.plain_values import Misfit, Place, bare, like_default, plain
from neuro_net.runtime.binding.recipes import Recipe
from neuro_net.runtime.binding.signatures import resolve, signature_of
from neuro_net.runtime.importing import ImportFailure, import_object
from neuro_net.runtime.injection import INJECTABLES, wanted
from neuro_net.runtime.models import Models

_LISTS = (list, set, frozenset, abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection, abc.Set)
_DICTS = (dict, abc.Mapping, abc.MutableMapping)


@dataclass(frozen=True, slots=True)
class Binder:
    models: Models
    root: Path = Path()
    load: Callable[[str], Any] = import_object

    def find(self, path: str, source: Source) -> Any:
        try:
            return self.load(path)
        except ImportFailure as error:
            raise ConfigError(source.problem(str(error))) from None

    def bind(
        self, target: Callable[..., Any], args: Json, source: Source, *, partial: bool = False, name: str = ""
    ) -> Recipe:
        """Raise ConfigError with every argument that does not fit. `source` is that of `args`.

        With `partial`, the caller supplies the remaining arguments later.
        """
        signature, place = signature_of(target), Place(name or target.__name__, "", source)
        parameters = signature.parameters
        injected = wanted(parameters, [name for name in args if name in parameters or signature.open])
        given = {name: value for name, value in args.items() if name not in injected}
        hints = {name: _hint_of(each) for name, each in parameters.items()}
        for name in given.keys() & {name for name, hint in hints.items() if hint is Any}:
            given[name] = like_default(given[name], parameters[name].default)
        required = [
            name
            for name, each in parameters.items()
            if each.default is each.empty and each.kind is not each.VAR_POSITIONAL and name not in injected
        ]
        values = self._fields(given, hints, [] if partial else required, place, is_open=signature.open)
        spread = next((name for name in values if name in hints and _spreads(parameters[name])), None)
        if not spread:
            return Recipe(target, (), values, injected)
        leading = list(parameters)[: list(parameters).index(spread)]
        positional = [values.pop(name, parameters[name].default) for name in leading]
        return Recipe(target, (*positional, *values.pop(spread)), values, injected)

    def convert(self, value: Any, hint: Any, place: Place) -> Any:
        while get_origin(hint) in (Required, NotRequired):
            hint = get_args(hint)[0]
        kind, inner = get_origin(bare(hint)) or bare(hint), get_args(bare(hint))
        if bare(hint) is not hint and not (_holds_objects(value) or any(map(_is_model, (kind, *inner)))):
            return plain(value, hint, place)  # Pydantic knows the constraints in an Annotated.
        if kind in (Union, UnionType):
            return self._first_fit(value, inner, place)
        if _is_model(kind) and isinstance(value, str | dict):
            return self._model(value, place)
        if _is_object(value) and kind not in _DICTS:
            return self._object(value, kind, place)
        if isinstance(value, dict) and kind not in _DICTS:
            _refuse_broken_object(value, kind, place)
        if kind in (Any, object) or isinstance(kind, TypeVar):
            return self._untyped(value, place)
        if kind in (type, abc.Callable) and isinstance(value, str):
            return self._named(value, kind, inner, place)
        if kind is tuple or kind in _LISTS:
            return self._items(value, kind, inner, place)
        if is_protocol(kind) and kind.__module__ != "typing":  # Typing's own are such as SupportsInt.
            raise Misfit(place, f"must be a {{ class, args }} object that makes a {kind.__name__}")
        if is_typeddict(kind) and not isinstance(value, dict):
            raise Misfit(place, "does not fit: it should be an object")
        if isinstance(value, dict):
            return self._entries(value, bare(hint), place)
        return plain(value, hint, place)

    def _items(self, value: Any, kind: Any, inner: tuple[Any, ...], place: Place) -> Any:
        if not isinstance(value, list | tuple):
            raise Misfit(place, "does not fit: it should be a list")
        is_fixed = kind is tuple and inner and inner[-1] is not ...
        hints = inner if is_fixed else (inner[:1] or (Any,)) * len(value)
        if len(hints) != len(value):
            raise Misfit(place, f"does not fit: it should be a list of {len(hints)} items")
        items = [self.convert(value[index], each, place.at(index)) for index, each in enumerate(hints)]
        return kind(items) if kind in (tuple, set, frozenset) else items

    def _entries(self, value: Json, hint: Any, place: Place) -> Any:
        kind = get_origin(hint) or hint
        if kind in _DICTS:
            keys, each = (*get_args(hint), Any, Any)[:2]
            return {
                plain(key, keys, place.at(key)): item
                if each is Any
                else self.convert(item, each, place.at(key))
                for key, item in value.items()
            }
        if is_typeddict(kind):
            hints = {name: resolve(each, kind.__module__) for name, each in kind.__annotations__.items()}
            optional = [name for name, each in hints.items() if get_origin(each) is NotRequired]
            return self._fields(value, hints, sorted(kind.__required_keys__ - {*optional}), place)
        if dataclasses.is_dataclass(kind) or (_is_class(kind, BaseModel) and not inspect.isabstract(kind)):
            return self.bind(kind, value, place.source)
        return plain(value, hint, place)

    def _fields(
        self, values: Json, hints: Mapping[str, Any], required: list[str], place: Place, is_open: bool = False
    ) -> Json:
        converted, problems = {}, []
        absent = [name for name in hints if name not in values]
        for name, value in values.items():
            misspelt = get_close_matches(name, [*absent, *INJECTABLES], cutoff=0.85)
            if name not in hints and (misspelt or not is_open):
                hint = did_you_mean(name, misspelt or absent) or f"; it takes {', '.join(hints) or 'none'}"
                problems.append(place.at(name).problem(f"is unknown{hint}"))
                continue
            try:
                converted[name] = self.convert(value, hints.get(name, Any), place.at(name))
            except ConfigError as error:
                problems += error.problems
        problems += [place.at(name).problem("is missing") for name in required if name not in values]
        if problems:
            raise ConfigError(*problems)
        return converted

    def _first_fit(self, value: Any, members: tuple[Any, ...], place: Place) -> Any:
        """Try models first, so that a name gets the server's clients; then the value's own type."""
        functions = [each for each in members if (get_origin(each) or each) is abc.Callable]
        # Taken as text, a detector would be a pattern that never matches.
        if functions and _names_code(value):
            return self.convert(value, functions[0], place)
        if value is not None:
            members = tuple(each for each in members if each is not NoneType)
        misfits: list[Misfit] = []
        errors: list[ConfigError] = []
        for member in sorted(members, key=lambda each: (not _is_model(each), each is not type(value))):
            try:
                return self.convert(value, member, place)
            except Misfit as misfit:
                misfits.append(misfit)
            except ConfigError as error:
                if _is_model(member):
                    raise
                errors.append(error)
        raise errors[0] if errors else max(misfits, key=lambda misfit: misfit.closeness)

    def _model(self, value: str | Json, place: Place) -> BaseChatModel:
        config: Json = {"model_name": value} if isinstance(value, str) else value.get("llm_config", value)
        if _is_object(config):
            config = {"class": config["class"], **config.get("args", {})}
        if problems := self.models.check(config, place.source):
            raise ConfigError(*problems)
        return self.models.get(config)

    def _object(self, value: Json, kind: Any, place: Place) -> Any:
        target = self.find(value["class"], place.source.at("class"))
        if kind in (str, int, float, bool, NoneType, Literal, tuple, *_LISTS):
            raise Misfit(place, "cannot be a { class, args } object")
        if _is_class(target, BaseChatModel):
            return self._model(value, place)
        if kind is type or (kind is abc.Callable and inspect.isfunction(target) and "args" not in value):
            return self._named(value["class"], kind, (), place)
        if inspect.isclass(target) and _is_nominal(kind) and not issubclass(target, kind):
            raise Misfit(place, f"must be a {kind.__name__}, which '{value['class']}' is not")
        if inspect.isclass(target) or inspect.isfunction(target):
            return self.bind(target, value.get("args", {}), place.source.at("args"))
        if value.get("args"):
            raise ConfigError(place.problem(f"names an object, '{value['class']}', which takes no args"))
        return target

    def _untyped(self, value: Any, place: Place) -> Any:
        if isinstance(value, list):
            return [self.convert(item, Any, place.at(index)) for index, item in enumerate(value)]
        is_config = isinstance(value, dict) and value.keys() & {"model_name", "fallbacks", "llm_config"}
        return self._model(value, place) if is_config and place.path.endswith("model") else value

    def _named(self, name: str, kind: Any, inner: tuple[Any, ...], place: Place) -> Any:
        """A class or a function, by dotted path; built-in exceptions by name alone."""
        if kind is not type and "." not in name:
            raise Misfit(place, "must be the dotted path of a function")
        found = self.find(name if "." in name else f"builtins.{name}", place.source)
        base = inner[0] if inner and inspect.isclass(inner[0]) else object
        if kind is type and not _is_class(found, base):
            raise ConfigError(place.problem(f"must name a subclass of {base.__name__}"))
        if kind is not type and (not callable(found) or _is_class(found, BaseException)):
            raise Misfit(place, "must name a function; exceptions go in a list")
        return found


def _refuse_broken_object(value: Json, kind: Any, place: Place) -> None:
    """A `{ class, args }` with a slip in it would pass for plain data, and the object would never be made."""
    for key in value.keys() - {"class", "args"}:
        if "class" not in value and _is_path(value[key]) and value.keys() <= {key, "args"}:
            meant = "class"
        elif _is_path(value.get("class")) and isinstance(value[key], dict) and len(value) == 2:
            meant = "args"
        else:
            continue
        if get_close_matches(key.lower(), [meant, "arguments"], cutoff=0.65):
            raise ConfigError(place.at(key).problem(f"is unknown; did you mean '{meant}'?"))
    if _is_path(value.get("class")) and _is_nominal(kind):
        raise Misfit(place, "takes only `class`, and an object of `args`")


def _hint_of(parameter: inspect.Parameter) -> Any:
    hint = parameter.annotation
    if _spreads(parameter):
        return list[hint]  # type: ignore[valid-type]
    return Union[hint, None] if parameter.default is None and hint is not Any else hint  # noqa: UP007


def _spreads(parameter: inspect.Parameter) -> bool:
    return parameter.kind is parameter.VAR_POSITIONAL


def _is_class(value: Any, base: type) -> bool:
    return inspect.isclass(value) and get_origin(value) is None and issubclass(value, base)


def _is_model(hint: Any) -> bool:
    return hint is BaseLanguageModel or _is_class(hint, BaseChatModel)


def _is_nominal(kind: Any) -> bool:
    """Whether only a subclass can stand for it."""
    is_loose = kind in (Any, object, abc.Callable) or is_protocol(kind) or is_typeddict(kind)
    return inspect.isclass(kind) and not is_loose


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and "." in value and all(map(str.isidentifier, value.split(".")))


def _names_code(value: Any) -> bool:
    """Whether it is a dotted path into a package that exists. Nothing is imported to find out."""
    package = value.partition(".")[0] if _is_path(value) else None
    return bool(package and (package in sys.modules or PathFinder.find_spec(package)))


def _holds_objects(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_objects, value)))


def _is_object(value: Any) -> bool:
    if not (isinstance(value, dict) and value.keys() <= {"class", "args"}):
        return False
    return "." in str(value.get("class", "")) and isinstance(value.get("args", {}), dict)
