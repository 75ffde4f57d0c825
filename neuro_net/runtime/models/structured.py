"""`with_structured_output` on the direct path, for a JSON Schema. A class is left to ChatOpenAI."""

import json

from langchain_core.exceptions import ModelRefusalError, OutputParserException
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_core.utils.json import parse_json_markdown

from neuro_net.events import Json
from neuro_net.runtime.models.openai_wire import UnusualRequestError

STRUCTURED = "structured_output"
"""Where a reply carries what `with_structured_output` parsed, until ManagedModel takes it out."""


def format_of(structure: Json, model: str) -> Json:
    schema = structure["schema"]
    is_plain = len(structure) == 1 and isinstance(schema, dict) and {"title", "properties"} <= schema.keys()
    if not is_plain or "strict" in schema or f"{model}-".startswith(("gpt-3", "gpt-4-")):  # Those lack it.
        raise UnusualRequestError
    function = convert_to_openai_function(schema, strict=False)
    function["schema"] = function.pop("parameters")
    return function


def with_parsed(reply: AIMessage) -> AIMessage:
    """Nothing is repaired, so a reply that was cut off does not pass."""
    parsed: Json = {"parsed": None, "parsing_error": None}
    if reply.response_metadata.get("normalized_finish_reason") in ("refusal", "content_filter"):
        parsed["parsing_error"] = ModelRefusalError(raw_message=reply)
    else:
        try:
            parsed["parsed"] = parse_json_markdown(str(reply.text), parser=json.loads)
        except (ValueError, RecursionError):
            parsed["parsing_error"] = OutputParserException("the reply is not JSON", llm_output=reply.text)
    reply.additional_kwargs[STRUCTURED] = parsed
    return reply
