"""From an `llm_config` to the models that it chooses, with every name, default and variable resolved."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, ValidationError

from neuro_net.errors import NeuroNetError, did_you_mean
from neuro_net.events import Json
from neuro_net.runtime.models.facts import ALIASES, DEFAULT_MODEL, FACTS, Facts, facts_of, family_of
from neuro_net.runtime.models.info import Entry, Info
from neuro_net.runtime.models.providers import CHAT_OPENAI, PROVIDERS, Provider, find_provider

FROM_REQUEST = "sly_data"
DEFAULT_TIMEOUT = 600.0
TIMEOUT_KEYS = ("request_timeout", "timeout", "default_request_timeout")
MODEL_KEYS = ("class", "model_name", "model")
SHARED_KEYS = (*TIMEOUT_KEYS, "max_retries", "provider_tools")
"""Beside `fallbacks`, these apply to every entry."""
PROVIDER_KEYS = {
    key for each in PROVIDERS.values() for key in each.renames if key.endswith(("key", "base", "url"))
}
_ADDRESS_ENDINGS = ("url", "endpoint", "proxy")
_CREDENTIALS = {"api_key", "auth_token", "azure_ad_token", "aws_access_key_id"}

Keys = tuple[str | int, ...]
T = TypeVar("T", bound=BaseModel)


class BadChoiceError(NeuroNetError):
    """Holds what is wrong with one entry, by key."""

    def __init__(self, faults: dict[str, str]) -> None:
        super().__init__("; ".join(faults.values()))
        self.faults = faults


class Common(BaseModel):
    """The keys that mean the same to every provider. Parsing turns "0.5" from a variable into a number."""

    model_config = ConfigDict(extra="allow")

    provider: str | None = Field(None, alias="class", min_length=1)
    model_name: str | None = Field(None, min_length=1)
    model: str | None = Field(None, min_length=1)
    request_timeout: PositiveFloat | None = None
    timeout: PositiveFloat | None = None
    default_request_timeout: PositiveFloat | None = None
    max_retries: NonNegativeInt = 2
    provider_tools: list[Json] = []
    prompt_token_fraction: float = Field(1.0, gt=0, le=1)
    streaming: bool = False
    tool_strict: bool = False


class Tuning(BaseModel):
    """The types of the arguments that are used without importing the provider's class."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, allow_inf_nan=False)

    api_key: str | None = None
    base_url: str | None = None
    organization: str | None = None
    openai_proxy: str | None = None
    default_headers: dict[str, str] | None = None
    default_query: dict[str, str] | None = None
    extra_body: Json | None = None
    model_kwargs: Json | None = None
    use_responses_api: bool | None = None
    stream_usage: bool | None = None
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, ge=0, le=1)
    max_tokens: int | None = Field(None, gt=0)
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop: list[str] | str | None = None
    reasoning: Json | bool | str | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None
    service_tier: str | None = None
    store: bool | None = None
    include: list[str] | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    label: str
    """`provider:model`"""
    model: str = ""
    provider: Provider | None = None
    class_path: str = ""
    args: Json = field(default_factory=dict, repr=False)
    from_request: dict[str, str] = field(default_factory=dict)
    """For an argument, its key in the request's `sly_data.llm_config`."""
    facts: Facts = field(default_factory=Facts)
    common: Common = field(default_factory=Common.model_construct, repr=False)
    timeout: float = DEFAULT_TIMEOUT

    @property
    def lacks_key(self) -> bool:
        keys = self.provider.keys if self.provider else ()
        return bool(keys) and not any(self.args.get(key) or key in self.from_request for key in keys)


def entries(config: Json, at: Keys = ()) -> Iterator[tuple[Keys, Json]]:
    """Yield each single model's config in order, with the keys that lead to it."""
    own = {key: value for key, value in config.items() if key != "fallbacks"}
    fallbacks = config.get("fallbacks")
    if not fallbacks or names_model(own):
        yield at, own
    shared = {key: own[key] for key in SHARED_KEYS if key in own}
    for keys, entry in members(fallbacks or [], (*at, "fallbacks")):
        if isinstance(entry, dict):
            has_timeout = any(key in entry for key in TIMEOUT_KEYS)
            inherited = {k: v for k, v in shared.items() if not (has_timeout and k in TIMEOUT_KEYS)}
            yield from entries(inherited | entry, keys)


def members(value: Any, at: Keys) -> Iterator[tuple[Keys, Any]]:
    """Flatten a list of fallbacks and its groups."""
    if isinstance(value, list | tuple):
        for index, each in enumerate(value):
            yield from members(each, (*at, index))
    else:
        yield at, value


def names_model(config: Json) -> bool:
    return any(config.get(key) for key in MODEL_KEYS)


def choose(config: Json, info: Info) -> Choice:
    """Resolve one entry. Raises BadChoiceError."""
    given = _present(config)
    defaults = _present(info.default_config)
    if names_model(given):
        defaults.pop("class", None)
    if "model" in given:
        defaults.pop("model_name", None)
    common = _parse(Common, defaults | given)
    if FROM_REQUEST in (common.model_name, common.model):
        raise BadChoiceError({"model_name": "the model's name cannot come from sly_data"})
    name, entry = info.follow(common.model_name or common.model or DEFAULT_MODEL)
    lineage = info.lineage(common.provider or entry.provider or "")
    class_args: Json = {}
    for each in reversed(lineage):
        class_args |= _present(info.classes[each].args) if each in info.classes else {}
    if path := next((each for each in lineage if "." in each), None):
        return _custom(path, name, entry, _parse(Common, class_args | defaults | given))
    provider, model = _identify(lineage, name, given, info)
    if provider.name in info.classes:
        class_args = _present(info.classes[provider.name].args) | class_args
    if entry.max_output_tokens and not common.provider:
        class_args["max_tokens"] = max(1, int(entry.max_output_tokens * common.prompt_token_fraction))
    return _provided(provider, model, entry, _parse(Common, class_args | defaults | given))


def _identify(lineage: list[str], name: str, given: Json, info: Info) -> tuple[Provider, str]:
    """Tell the provider, and the name by which it knows the model."""
    stated = next(filter(None, map(find_provider, lineage)), None)
    if lineage[0] and not stated:
        hint = (
            did_you_mean(lineage[-1], PROVIDERS) or f"; use one of {', '.join(PROVIDERS)}, or a dotted path"
        )
        raise BadChoiceError({"class": f"there is no provider '{lineage[-1]}'{hint}"})
    prefix, _, rest = name.partition(":")
    if rest and (prefixed := find_provider(prefix)) and stated in (None, prefixed):
        stated, name = prefixed, rest
    if name in ALIASES:
        owner, _, model = ALIASES[name].partition(":")
        if stated is None or stated.package == PROVIDERS[owner].package:
            return stated or PROVIDERS[owner], model
    if stated:
        return stated, name
    if family := family_of(name) or ("openai" if "openai_api_base" in given else None):
        return PROVIDERS[family], name
    hint = did_you_mean(
        name, [*FACTS, *ALIASES, *info.models, *(f"{each}:{rest}" for each in PROVIDERS if rest)]
    )
    advice = hint or f"; write it as 'provider:{name}', with one of {', '.join(PROVIDERS)}"
    raise BadChoiceError({"model_name": f"cannot tell the provider of the model '{name}'{advice}"})


def _provided(provider: Provider, model: str, entry: Entry, common: Common) -> Choice:
    # Another provider's key or address may have been inherited from the network's llm_config.
    written = {
        k: v for k, v in (common.model_extra or {}).items() if k in provider.renames or k not in PROVIDER_KEYS
    }
    spelling = {provider.renames.get(key, key): key for key in written}
    from_request = {name: key for name, key in spelling.items() if written[key] == FROM_REQUEST}
    given = {name: written[key] for name, key in spelling.items() if name not in from_request}
    _keep_key_from_callers(provider, from_request, given)
    environment = provider.environment()
    if spelling.keys() & provider.keys:  # The server's key must not be sent along with another one.
        environment = {name: value for name, value in environment.items() if name not in provider.keys}
    args = _parse(Tuning, provider.defaults | environment | given, spelling).model_dump(exclude_unset=True)
    if body := {wire: args.pop(name) for name, wire in provider.body.items() if name in args}:
        args["extra_body"] = body | args.get("extra_body", {})
    if (url := args.get("base_url")) and provider.class_path == CHAT_OPENAI and not is_http_url(url):
        key = spelling.get("base_url") or " or ".join(provider.variables["base_url"])
        raise BadChoiceError({key: f"{key} must be a URL that starts with http:// or https://"})
    key = spelling.get("base_url", "")
    if provider.name == "anthropic-bedrock" and key and url != "https://api.anthropic.com":
        # Its class accepts the argument, and then calls AWS's public address all the same.
        raise BadChoiceError({key: f"anthropic-bedrock cannot use {key}; set ANTHROPIC_BEDROCK_BASE_URL"})
    label = f"{provider.name}:{model}"
    facts = _facts(model, entry)
    return Choice(
        label, model, provider, provider.class_path, args, from_request, facts, common, _timeout(common)
    )


def _keep_key_from_callers(provider: Provider, from_request: dict[str, str], given: Json) -> None:
    """Whoever chooses the address gets the credentials that are sent to it."""
    address = next((key for name, key in from_request.items() if name.endswith(_ADDRESS_ENDINGS)), None)
    if provider.name == "ollama":
        is_safe = "OLLAMA_API_KEY" not in os.environ
    else:
        written = [given[name] for name in _CREDENTIALS if name in given]
        is_safe = bool(written or from_request.keys() & _CREDENTIALS) and all(
            each == "none" for each in written
        )
    if address and not is_safe:
        fault = f"{address} = sly_data would send the server's key to any address that a caller names"
        raise BadChoiceError({address: f"{fault}; set the key to sly_data too, or to none"})


def _custom(path: str, model: str, entry: Entry, common: Common) -> Choice:
    written = common.model_extra or {}
    from_request = {key: key for key, value in written.items() if value == FROM_REQUEST}
    args = {key: value for key, value in written.items() if key not in from_request}
    model = model if common.model_name or common.model else ""
    class_name = path.rpartition(".")[2]
    label = f"{class_name}:{model or class_name}"
    return Choice(
        label, model, None, path, args, from_request, _facts(model, entry), common, _timeout(common)
    )


def _facts(model: str, entry: Entry) -> Facts:
    facts = facts_of(model)
    if entry.context_window_size:
        facts = replace(facts, max_input_tokens=entry.context_window_size)
    if (price := entry.price_per_1k_input_tokens) is not None:
        facts = Facts(facts.max_input_tokens, price * 1000, facts.output_price)
    if (price := entry.price_per_1k_output_tokens) is not None:
        facts = replace(facts, output_price=price * 1000)
    return facts


def _timeout(common: Common) -> float:
    return common.request_timeout or common.timeout or common.default_request_timeout or DEFAULT_TIMEOUT


def _present(config: Json) -> Json:
    return {key: value for key, value in config.items() if value is not None}


def _parse(shape: type[T], values: Json, spelling: dict[str, str] | None = None) -> T:
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        faults = {(spelling or {}).get(name := str(e["loc"][0]), name): e["msg"] for e in error.errors()}
        raise BadChoiceError({key: f"{key}: {fault}" for key, fault in faults.items()}) from None


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


_SECRET_NAME = re.compile(r"(key|token|secret|password|authorization)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """Yield the keys and URL passwords in a config."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from secrets_in(each, str(key))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from secrets_in(each, name)
    elif isinstance(value, str) and value != FROM_REQUEST:
        yield from _URL_PASSWORD.findall(value)
        if _SECRET_NAME.search(name):
            yield from value.split()[-1:]  # Without the "Bearer" of a header.
