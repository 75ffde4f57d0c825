"""Checks of an `llm_config` that need no key and no network."""

from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from langchain_core.language_models import BaseChatModel
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from neuro_net.config.source import Source
from neuro_net.errors import Problem, did_you_mean
from neuro_net.events import Json
from neuro_net.runtime.importing import ImportFailure, import_object
from neuro_net.runtime.models.choices import (
    FROM_REQUEST,
    PROVIDER_KEYS,
    SHARED_KEYS,
    BadChoiceError,
    Choice,
    Common,
    Tuning,
    choose,
    entries,
    members,
    names_model,
)
from neuro_net.runtime.models.classes import arguments_of
from neuro_net.runtime.models.facts import ALIASES
from neuro_net.runtime.models.info import Info
from neuro_net.runtime.models.providers import CHAT_OPENAI

OWN_KEYS = {field.alias or name for name, field in Common.model_fields.items()} | {"fallbacks"}
FAMILIAR_KEYS = OWN_KEYS | PROVIDER_KEYS | Tuning.model_fields.keys() | {"top_k", "thinking", "effort"}
"""Keys that some provider takes: never a slip of the hand, even where they do not apply."""
UNIVERSAL_KEYS = {"temperature", "max_tokens", "api_key", "region_name"}


def check_config(config: Json, info: Info, source: Source) -> list[Problem]:
    problems = list(_check_fallbacks(config, source))
    providers = set()
    has_provider_tools = False
    for keys, entry in entries(config):
        at = source.at(*keys)
        try:
            choice = choose(entry, info)
        except BadChoiceError as error:
            problems += [at.at(key).problem(f"llm_config: {fault}") for key, fault in error.faults.items()]
            problems += _misspellings(entry, FAMILIAR_KEYS, at, cutoff=0.85)
            continue
        problems += _check_choice(choice, entry, at, optional=bool(config.get("fallbacks")))
        providers.add(choice.class_path)
        has_provider_tools |= bool(choice.common.provider_tools)
    if has_provider_tools and len(providers) > 1 and config.get("provider_tools"):
        message = "llm_config: provider_tools suit one provider; move them into that provider's fallbacks"
        problems.append(source.at("provider_tools").problem(message))
    return list(dict.fromkeys(problems))


def _check_fallbacks(config: Json, source: Source) -> Iterator[Problem]:
    fallbacks = config.get("fallbacks")
    if fallbacks is None:
        return
    found = list(members(fallbacks, ("fallbacks",)))
    if not isinstance(fallbacks, list | tuple) or (fallbacks and not found):
        yield source.at("fallbacks").problem("llm_config: fallbacks must be a list of model configs")
        return
    for keys, entry in found:
        if isinstance(entry, dict):
            yield from _check_fallbacks(entry, source.at(*keys))
        else:
            message = "llm_config: each of the fallbacks must be an object, such as { model_name = gpt-5.2 }"
            yield source.at(*keys).problem(message)
    if found and not names_model(config):
        unused = {k: v for k, v in config.items() if k not in ("fallbacks", *SHARED_KEYS) and v is not None}
        for key in unused:
            message = f"llm_config: '{key}' beside fallbacks is ignored; put it in each entry"
            misspelt = _misspellings({key: None}, FAMILIAR_KEYS, source, cutoff=0.8)
            yield from misspelt or [source.at(key).problem(message, warning=True)]


def _check_choice(choice: Choice, entry: Json, source: Source, *, optional: bool) -> Iterator[Problem]:
    provider = choice.provider
    if provider is None:
        yield from _check_class(choice, entry, source)
        return
    # Providers' own names have a version in them, so one without is probably meant for an alias.
    if (
        choice.model.replace("-", "").isalpha()
        and choice.model not in ALIASES
        and (get_close_matches(choice.model, ALIASES, cutoff=0.9))
    ):
        message = f"llm_config: the model '{choice.model}' is not known{did_you_mean(choice.model, ALIASES)}"
        yield source.at("model_name").problem(message, warning=True)
    if not provider.installed and not optional:
        yield source.problem(f"llm_config: {choice.label} {provider.install_hint}")
    elif not provider.installed or (optional and choice.lacks_key):
        yield from _misspellings(entry, FAMILIAR_KEYS | provider.renames.keys(), source, cutoff=0.85)
    else:
        # A provider's package takes up to a second to import, so it is asked only about unusual keys.
        usual = Tuning.model_fields.keys() if provider.class_path == CHAT_OPENAI else UNIVERSAL_KEYS
        if {*choice.args, *choice.from_request} - {*usual, *provider.defaults, *provider.variables}:
            yield from _check_class(choice, entry, source)


def _check_class(choice: Choice, entry: Json, source: Source) -> Iterator[Problem]:
    try:
        cls = import_object(choice.class_path)
    except ImportFailure as failure:
        yield source.at("class").problem(f"llm_config: {failure}")
        return
    if not (isinstance(cls, type) and issubclass(cls, BaseChatModel)):
        yield source.at("class").problem(
            f"llm_config: {choice.class_path} is not a LangChain chat model class"
        )
        return
    accepted = arguments_of(cls)
    renames = choice.provider.renames if choice.provider else {}
    for key, value in entry.items():
        name = renames.get(key, key)
        if name not in choice.args and name not in choice.from_request:
            continue
        if name in accepted:
            if value != FROM_REQUEST and (fault := _type_fault(accepted[name], value)):
                yield source.at(key).problem(f"llm_config: {key}: {fault}")
        elif key not in FAMILIAR_KEYS and (
            misspelt := _misspellings({key: value}, {*accepted, *renames, *OWN_KEYS}, source, cutoff=0.75)
        ):
            yield from misspelt
        elif choice.provider or cls.model_config.get("extra") != "allow":
            refused = not choice.provider and cls.model_config.get("extra") == "forbid"
            message = f"llm_config: {choice.label} has no argument '{key}'"
            yield source.at(key).problem(message, warning=not refused)
    if choice.provider is None and "__init__" not in vars(cls):
        for name in _missing_arguments(cls, choice):
            yield source.at("class").problem(f"llm_config: {choice.class_path} needs the argument '{name}'")


def _missing_arguments(cls: type[BaseChatModel], choice: Choice) -> list[str]:
    given = {*choice.args, *choice.from_request, *(("model", "model_name") if choice.model else ())}
    return [
        name
        for name, field in cls.model_fields.items()
        if field.is_required() and not {name, field.alias} & given
    ]


def _type_fault(annotation: Any, value: Any) -> str | None:
    with suppress(PydanticUserError):  # A type that pydantic cannot check alone is left to the constructor.
        try:
            TypeAdapter(annotation | None, config=ConfigDict(arbitrary_types_allowed=True)).validate_python(
                value
            )
        except ValidationError as error:
            return error.errors()[0]["msg"]
    return None


def _misspellings(entry: Json, known: set[str], source: Source, *, cutoff: float) -> list[Problem]:
    return [
        source.at(key).problem(f"llm_config: unknown key '{key}'{did_you_mean(key.lower(), known)}")
        for key in entry
        if key not in known and get_close_matches(key.lower(), known, cutoff=cutoff)
    ]
