"""How a node's settings are laid over those at the top of its file."""

from contextlib import suppress
from typing import Any

from neuro_net.config.source import Source
from neuro_net.config.values import flag
from neuro_net.events import Json

_MODEL_KEYS = ("model_name", "model")
_PORTABLE_KEYS = ("temperature", "max_tokens", "max_retries", "timeout", "request_timeout", "verbose")
_PROVIDERS = {
    **{name: name for name in ("openai", "anthropic", "gemini", "ollama", "bedrock", "nvidia", "openrouter")},
    **dict.fromkeys(("azure", "azure-openai", "azure_openai"), "azure"),
    **dict.fromkeys(("anthropic-bedrock", "bedrock_converse"), "bedrock"),
    **dict.fromkeys(("google", "google_genai"), "gemini"),
}


def merge(under: Any, under_source: Source, over: Any, over_source: Source) -> tuple[Any, Source]:
    """Objects merge at any depth. Anything else is replaced, and text takes the type that it replaces."""
    if not isinstance(under, dict) or not isinstance(over, dict):
        return _converted(over, under), over_source
    data = dict(under)
    sources = {key: under_source.at(key) for key in under}
    for key, value in over.items():
        data[key], sources[key] = merge(under.get(key), under_source.at(key), value, over_source.at(key))
    return data, over_source.holding(sources)


def _converted(value: Any, replaced: Any) -> Any:
    if isinstance(replaced, bool):
        return flag(value)
    if isinstance(value, str) and isinstance(replaced, int | float):
        with suppress(ValueError):
            return int(value) if value.isdigit() else float(value)
    return value


def inheritable_llm_config(top: Json, own: Json) -> Json:
    """The part of the top-level `llm_config` that does not work against the model that an agent chose."""
    names_model = any(key in own for key in _MODEL_KEYS)
    if not names_model and "class" not in own:
        outranked = ("class", *_MODEL_KEYS) if own.get("fallbacks") else ()
        return {key: value for key, value in top.items() if key not in outranked}
    dropped = ("fallbacks", *(_MODEL_KEYS if names_model else ()))
    kept = {key: value for key, value in top.items() if key not in dropped}
    provider, inherited = _stated_provider(own), _stated_provider(top)
    if provider is None or (inherited is None and not names_model):
        return kept
    if provider == (inherited or _implied_provider(top)):
        return kept
    # An address or a key for one provider must never reach another.
    prefix = "google_" if provider == "gemini" else f"{provider}_"
    return {key: value for key, value in kept.items() if key in _PORTABLE_KEYS or key.startswith(prefix)}


def _model(config: Json) -> str:
    return str(config.get("model_name") or config.get("model") or "")


def _stated_provider(config: Json) -> str | None:
    if "class" in config:
        return _PROVIDERS.get(str(config["class"]), str(config["class"]))
    prefix, colon, _ = _model(config).partition(":")
    return _PROVIDERS.get(prefix) if colon else None


def _implied_provider(config: Json) -> str:
    return {"claude": "anthropic", "gemini": "gemini"}.get(_model(config).partition("-")[0], "openai")


def merge_sly_data_schemas(under: Json, over: Json) -> Json:
    schema: Json = merge(under, Source(), over, Source())[0]
    lists = [each["required"] for each in (under, over) if isinstance(each.get("required"), list)]
    if len(lists) == 2:
        schema["required"] = lists[0] + [key for key in lists[1] if key not in lists[0]]
    return schema
