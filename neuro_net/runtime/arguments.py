"""Checks a file's `args` against a constructor, and converts them to what its type hints ask for."""

import collections.abc as abc
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NotRequired, Required, TypeVar, Union, get_args, get_origin

from langchain_core.language_models import BaseChatModel
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from typing_extensions import is_typeddict

from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, Problem, did_you_mean
from neuro_net.events import Json
from neuro_net.runtime.importing import ImportFailure, import_object
from neuro_net.runtime.injection import INJECTABLES, wanted
from neuro_net.runtime.models import Models
from neuro_net.runtime.recipes import Recipe
from neuro_net.runtime.signatures import resolve, signature_of

_LISTS = (list, set, frozenset, abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection, abc.Set)
_DICTS = (dict, abc.Mapping, abc.MutableMapping)


class Misfit(ConfigError):  # noqa: N818
    """A value of another kind than the hint's, which a further member of a union may yet take."""


@dataclass(frozen=True, slots=True)
class Place:
    """An argument, or a value inside one."""

    owner: str
    path: str
    source: Source

    def at(self, key: str | int) -> "Place":
        path = f"{self.path}[{key}]" if isinstance(key, int) else f"{self.path}.{key}".lstrip(".")
        return Place(self.owner, path, self.source.at(key))

    def problem(self, message: str) -> Problem:
        return self.source.problem(f"{self.owner}: argument '{self.path}' {message}")


@dataclass(frozen=True, slots=True)
class Binder:
    models: Models
    load: Callable[[str], Any] = import_object

    def find(self, path: str, source: Source) -> Any:
        try:
            return self.load(path)
        except ImportFailure as error:
            raise ConfigError(source.problem(str(error))) from None

    def bind(
        self, target: Callable[..., Any], args: Json, source: Source, *, partial: bool = False
    ) -> Recipe:
        """Raise ConfigError with every argument that does not fit. `source` is that of `args`.

        With `partial`, the caller supplies the remaining arguments later.
        """
        signature, place = signature_of(target), Place(target.__name__, "", source)
        parameters = signature.parameters
        injected = wanted(parameters, [name for name in args if name in parameters or signature.open])
        given = {name: value for name, value in args.items() if name not in injected}
        hints = {name: _hint_of(each) for name, each in parameters.items()}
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
        kind, inner = get_origin(hint) or hint, get_args(hint)
        if kind in (Union, UnionType):
            return self._first_fit(value, inner, place)
        if _is_class(kind, BaseChatModel) and isinstance(value, str | dict):
            return self._model(value, place)
        if _is_object(value) and kind not in _DICTS:
            return self._object(value, kind, place)
        if kind in (Any, object) or isinstance(kind, TypeVar):
            return self._untyped(value, place)
        if kind in (type, abc.Callable) and isinstance(value, str):
            return self._named(value, kind, inner, place)
        if kind is tuple and isinstance(value, list | tuple):
            hints = inner if inner and inner[-1] is not ... else (inner[:1] or (Any,)) * len(value)
            if len(hints) == len(value):
                return tuple(self.convert(value[i], each, place.at(i)) for i, each in enumerate(hints))
        elif kind in _LISTS and isinstance(value, list | tuple):
            items = [self.convert(item, (*inner, Any)[0], place.at(i)) for i, item in enumerate(value)]
            return kind(items) if kind in (set, frozenset) else items
        elif kind in _DICTS and isinstance(value, dict):
            each = inner[1] if inner[1:] else Any
            return value if each is Any else {k: self.convert(v, each, place.at(k)) for k, v in value.items()}
        elif is_typeddict(kind) and isinstance(value, dict):
            hints = {name: resolve(each, kind.__module__) for name, each in kind.__annotations__.items()}
            optional = [name for name, each in hints.items() if get_origin(each) is NotRequired]
            return self._fields(value, hints, sorted(kind.__required_keys__ - {*optional}), place)
        elif dataclasses.is_dataclass(kind) and isinstance(value, dict):
            return self.bind(hint, value, place.source)
        return _plain(value, hint, place)

    def _fields(
        self, values: Json, hints: Mapping[str, Any], required: list[str], place: Place, is_open: bool = False
    ) -> Json:
        converted, problems = {}, []
        absent = [name for name in hints if name not in values]
        for name, value in values.items():
            misspelt = get_close_matches(name, [*absent, *INJECTABLES], cutoff=0.85)
            if name not in hints and (misspelt or not is_open):
                hint = did_you_mean(name, absent) or f"; it takes {', '.join(hints) or 'none'}"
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
        errors: list[ConfigError] = []
        for member in sorted(members, key=lambda m: (not _is_class(m, BaseChatModel), m is not type(value))):
            try:
                return self.convert(value, member, place)
            except ConfigError as error:
                if _is_class(member, BaseChatModel) and not isinstance(error, Misfit):
                    raise
                errors.append(error)
        raise next((error for error in errors if not isinstance(error, Misfit)), errors[0])

    def _model(self, value: str | Json, place: Place) -> BaseChatModel:
        config = {"model_name": value} if isinstance(value, str) else value.get("llm_config", value)
        if _is_object(config):
            config = {"class": config["class"], **config.get("args", {})}
        if problems := self.models.check(config, place.source):
            raise ConfigError(*problems)
        return self.models.get(config)

    def _object(self, value: Json, kind: Any, place: Place) -> Any:
        target = self.find(value["class"], place.source.at("class"))
        if _is_class(target, BaseChatModel):
            return self._model(value, place)
        if kind in (str, int, float, bool, NoneType, Literal, tuple, *_LISTS):
            raise Misfit(place.problem("cannot be a { class, args } object"))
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
            raise Misfit(place.problem("must be the dotted path of a function"))
        found = self.find(name if "." in name else f"builtins.{name}", place.source)
        base = inner[0] if inner and inspect.isclass(inner[0]) else object
        if kind is type and not _is_class(found, base):
            raise ConfigError(place.problem(f"must name a subclass of {base.__name__}"))
        if kind is not type and (not callable(found) or _is_class(found, BaseException)):
            raise Misfit(place.problem("must name a function; exceptions go in a list"))
        return found


def _plain(value: Any, hint: Any, place: Place) -> Any:
    try:
        adapter = _adapter(hint) if isinstance(hint, abc.Hashable) else None
        return adapter.validate_python(value) if adapter else value
    except ValidationError as error:
        options = [each for each in get_args(hint) if isinstance(each, str)]
        suggestion = did_you_mean(value, options) if isinstance(value, str) else ""
        reason = error.errors()[0]["msg"].removeprefix("Input ")
        raise Misfit(place.problem(f"does not fit: it {reason}{suggestion}")) from None


@cache
def _adapter(hint: Any) -> TypeAdapter[Any] | None:
    for config in (ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True), None):
        try:
            return TypeAdapter(hint, config=config)
        except (PydanticUserError, TypeError):  # Pydantic's own models refuse a second config.
            continue
    return None


def _hint_of(parameter: inspect.Parameter) -> Any:
    hint = parameter.annotation
    if _spreads(parameter):
        return list[hint]  # type: ignore[valid-type]
    return Union[hint, None] if parameter.default is None and hint is not Any else hint  # noqa: UP007


def _spreads(parameter: inspect.Parameter) -> bool:
    return parameter.kind is parameter.VAR_POSITIONAL


def _is_class(value: Any, base: type) -> bool:
    return inspect.isclass(value) and get_origin(value) is None and issubclass(value, base)


def _is_object(value: Any) -> bool:
    if not (isinstance(value, dict) and value.keys() <= {"class", "args"}):
        return False
    return "." in str(value.get("class", "")) and isinstance(value.get("args", {}), dict)
