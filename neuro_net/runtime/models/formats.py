"""Asks each provider in its own way for a reply that fits a JSON Schema, where it can give one."""

from typing import Any

from yarl import URL

from neuro_net.events import Json

REPLY_FORMAT = "reply_format"
"""The model setting. A provider that cannot keep to it is not told, so the caller checks the reply."""

_STRICT_KEYWORDS = {
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "anyOf",
    "enum",
    "description",
}


def reply_format(schema: Json) -> Json:
    return {"name": "answer", "schema": schema, "strict": _is_strict(schema)}


def _is_strict(schema: Any) -> bool:
    """Strict modes refuse the whole request for a schema outside the subset that they know."""
    if not (isinstance(schema, dict) and schema.keys() <= _STRICT_KEYWORDS):
        return False
    if "anyOf" in schema:
        return all(map(_is_strict, schema["anyOf"]))
    if schema.get("type") == "object":
        fields = schema.get("properties", {})
        is_closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(
            fields
        )
        return is_closed and all(map(_is_strict, fields.values()))
    return (
        _is_strict(schema.get("items"))
        if schema.get("type") == "array"
        else isinstance(schema.get("type"), str)
    )


def openai_format(wanted: Json) -> Json:
    return {"type": "json_schema", "json_schema": wanted}


def is_openai(base_url: str) -> bool:
    return (URL(base_url).host or "").endswith("api.openai.com")


def class_settings(model: Any, provider: str, wanted: Json, *, may_call: bool) -> Json:
    """What to bind to a LangChain model. Most servers that enforce a schema can then call no tool."""
    package = type(model).__module__.partition(".")[0]
    is_listed = bool((getattr(model, "profile", None) or {}).get("structured_output"))
    if package == "langchain_openai":
        is_able = not may_call or provider == "azure-openai" or is_openai(model.openai_api_base or "")
        # Given `response_format`, the SDK refuses ordinary tools.
        if is_able and not model.use_responses_api:
            return {"extra_body": {**(model.extra_body or {}), "response_format": openai_format(wanted)}}
    elif package == "langchain_anthropic":
        is_able = is_listed and wanted["strict"]
    elif package == "langchain_google_genai":
        is_able = is_listed and not (may_call and "gemini-2" in model.model)
    else:
        is_able = package == "langchain_ollama" and not may_call
    return {"response_format": openai_format(wanted)} if is_able else {}
