"""A server's models."""

import os
import threading
from collections.abc import Iterable
from copy import copy
from itertools import groupby
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary, WeakValueDictionary

from langchain_core.language_models import BaseChatModel

from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, Problem
from neuro_net.events import Json
from neuro_net.runtime.models.checks import check_config
from neuro_net.runtime.models.choices import BadChoiceError, Choice, Keys, choose, entries, secrets_in
from neuro_net.runtime.models.facts import facts_of
from neuro_net.runtime.models.info import Info
from neuro_net.runtime.models.managed import ManagedModel
from neuro_net.runtime.models.pool import Pool
from neuro_net.runtime.models.providers import PROVIDERS
from neuro_net.runtime.models.route import Candidate, Route

_VARIABLES = {name for each in PROVIDERS.values() for names in each.variables.values() for name in names} | {
    *("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL", "ANTHROPIC_PROXY"),
    *("OLLAMA_HOST", "OLLAMA_API_KEY", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy"),
}
_PROVIDER_OF_CLASS = {each.class_path.rpartition(".")[2]: each.name for each in reversed(PROVIDERS.values())}


class Models:
    """Makes models from `llm_config`s. They all share one pool of connections."""

    def __init__(self) -> None:
        self._pool = Pool()
        self._pool.note_loop()
        self._info = Info()
        # Weak, so that a config and its keys go when the last network that uses it does.
        self._models: WeakValueDictionary[str, ManagedModel] = WeakValueDictionary()
        self._secrets: WeakKeyDictionary[Route, frozenset[str]] = WeakKeyDictionary()
        self._lock = threading.Lock()  # Networks load in a thread.

    async def aclose(self) -> None:
        await self._pool.aclose()

    def with_info(self, path: Path | None, root: Path | None = None) -> Self:
        """A view with a user's llm_info file over the built-in table. Raises ConfigError."""
        if path is None:
            return self
        view = copy(self)
        view._info, view._models = Info.read(path, root or path.parent), WeakValueDictionary()
        return view

    def check(self, llm_config: Json, source: Source) -> list[Problem]:
        """Find a config's faults. Needs no key and no network, but may import a provider's package."""
        return check_config(llm_config, self._info, source)

    def get(self, llm_config: Json) -> ManagedModel:
        """Needs no key: a call reports a missing one. Raises ConfigError for what `check` would refuse."""
        key = repr(llm_config)
        with self._lock:
            if (model := self._models.get(key)) is None:
                model = self._models[key] = self._make(llm_config)
            return model

    def adopt(self, model: BaseChatModel) -> ManagedModel:
        """Give a model that was made elsewhere a timeout, usage and streaming. It keeps its own retries."""
        if isinstance(model, ManagedModel):
            return model
        kind = type(model).__name__
        names = (getattr(model, key, None) for key in ("model_name", "model", "model_id"))
        name = next((each for each in names if isinstance(each, str)), kind)
        choice = Choice(f"{_PROVIDER_OF_CLASS.get(kind, kind)}:{name}", name, facts=facts_of(name))
        return _managed(Route([[Candidate(choice, model)]], 0, self._pool), getattr(model, "profile", None))

    def secrets(self) -> frozenset[str]:
        """Every key and URL password that is configured, for masking."""
        environment = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
        environment["bedrock_token"] = os.environ.get("AWS_BEARER_TOKEN_BEDROCK", "")
        with self._lock:
            return frozenset(secrets_in(environment)).union(*self._secrets.values())

    def _make(self, config: Json) -> ManagedModel:
        try:
            choices = [(keys, choose(entry, self._info)) for keys, entry in entries(config)]
        except BadChoiceError as error:
            raise ConfigError(*(f"llm_config: {fault}" for fault in error.faults.values())) from None
        if not choices:
            raise ConfigError("llm_config: fallbacks must be a list of model configs")
        route = Route(_groups(choices), choices[0][1].common.max_retries, self._pool)
        self._secrets[route] = frozenset(secrets_in([config, *(choice.args for _, choice in choices)]))
        first = route.first.choice
        size = first.facts.max_input_tokens
        return _managed(route, first.args.get("profile") or ({"max_input_tokens": size} if size else None))


def _groups(choices: Iterable[tuple[Keys, Choice]]) -> list[list[Candidate]]:
    """Gather the entries of each list inside `fallbacks`."""

    def group_of(keys: Keys) -> Keys:
        return keys[:-1] if len(keys) > 2 and isinstance(keys[-2], int) else keys

    return [
        [Candidate(choice) for _, choice in group]
        for _, group in groupby(choices, lambda each: group_of(each[0]))
    ]


def _managed(route: Route, profile: Any) -> ManagedModel:
    provider, _, name = route.first.choice.label.partition(":")
    return ManagedModel(route=route, model_name=name, provider=provider, profile=profile)
