"""`structured_output`: asks a model for JSON, and tries again until it fits."""

import inspect
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Self

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel, ValidationError

from neuro_net import jsonish
from neuro_net.config.agent_keys import with_root
from neuro_net.config.notation import ROOT
from neuro_net.config.parameters import validator_of
from neuro_net.config.schema import NodeSpec, OutputSpec
from neuro_net.errors import Code, TurnError
from neuro_net.events import Json
from neuro_net.runtime.agent_call import AgentStopped
from neuro_net.runtime.binding.binder import Binder
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import text_of
from neuro_net.runtime.middleware.layer import Handler
from neuro_net.runtime.models.formats import REPLY_FORMAT, reply_format
from neuro_net.runtime.prompts import with_note
from neuro_net.runtime.structure_formats import split_structure
from neuro_net.runtime.tools.base import as_text


class Output:
    """Beneath all middleware, which therefore sees only a reply that fits, as plain JSON text."""

    def __init__(
        self, schema: Json, node: NodeSpec, *, native: bool, kind: type[BaseModel] | None = None
    ) -> None:
        self._schema = schema
        self._validator = validator_of(jsonish.dumps(schema))
        self._kind = kind
        self._attempts = node.max_attempts
        self._settings = {REPLY_FORMAT: reply_format(schema)} if native else {}
        self._note = f"Give your final answer as JSON alone, fitting this schema:\n{as_text(schema)}"
        self._is_bare = list(schema.get("properties", ())) == [ROOT]
        linked = _linked(schema)
        self.value_schema: Json = linked["properties"][ROOT] if self._is_bare else linked

    @classmethod
    def of(cls, node: NodeSpec, spec: OutputSpec, binder: Binder) -> Self:
        """Raises ConfigError."""
        kind = binder.find(spec.class_path, spec.source.at("class")) if spec.class_path else None
        if spec.class_path and not (inspect.isclass(kind) and issubclass(kind, BaseModel)):
            raise spec.source.at("class").error(f"'{spec.class_path}' is not a pydantic model")
        try:
            schema = kind.model_json_schema() if kind else spec.json_schema or {}
            is_bare = kind and kind.__pydantic_root_model__
            return cls(with_root(schema) if is_bare else schema, node, native=spec.native, kind=kind)
        except Exception as error:
            raise spec.source.error(f"'structured_output' has no valid schema: {error}") from None

    async def __call__(self, frame: Frame, request: Any, handler: Handler) -> Any:
        request = with_note(request, self._note).override(
            model_settings=request.model_settings | self._settings
        )
        for _ in range(self._attempts):
            response = await handler(request)
            reply: AIMessage = response.result[0]
            if reply.tool_calls or reply.invalid_tool_calls:
                return response
            value, faults = self._read(text_of(reply))
            if not faults:
                return ModelResponse([_saying(reply, as_text(value))])
            listed = "; ".join(f"{path}: {fault[:200]}" for path, fault in faults)
            correction = HumanMessage(
                f"That does not fit the schema ({listed}). Answer again with the JSON alone."
            )
            messages = [*request.messages, AIMessage(text_of(reply) or "(nothing)"), correction]
            request = request.override(messages=messages, tool_choice="none" if request.tools else None)
        # No guard has seen these replies, so the message quotes nothing of them.
        fields = sorted(
            {path.partition(".")[0] for path, _ in faults} & self._schema.get("properties", {}).keys()
        )
        message = f"{frame.agent}'s reply did not fit its structured_output in {self._attempts} tries"
        raise AgentStopped(Code.MODEL_ERROR, message + (f"; wrong: {', '.join(fields)}" if fields else ""))

    def _read(self, text: str) -> tuple[Any, list[tuple[str, str]]]:
        """Return the reply's value, and each fault with its place."""
        found = _json_in(text)
        if self._is_bare and not (isinstance(found, dict) and ROOT in found):
            is_text = self.value_schema.get("type") == "string" and not isinstance(found, str)
            found = {ROOT: text.strip() if is_text else found}
        if not isinstance(found, dict):
            return None, [("answer", "it is not a JSON object")]
        if self._kind:
            return self._validated(self._kind, found)
        found = _completed(found, self._schema)
        faults = self._validator.iter_errors(found)
        return found, [(_path(each.instance_path), each.message) for each in faults][:10]

    def _validated(self, kind: type[BaseModel], found: Json) -> tuple[Any, list[tuple[str, str]]]:
        try:
            model = kind.model_validate_json(jsonish.dumps(found[ROOT] if self._is_bare else found))
        except ValidationError as error:
            return None, [(_path(each["loc"]), each["msg"]) for each in error.errors()[:10]]
        value = model.model_dump(mode="json", by_alias=True)
        return {ROOT: value} if self._is_bare else value, []


def guarded_structure(frame: Frame, answer: str) -> Json:
    """The object in an answer that has been through middleware. A placeholder need not fit the schema."""
    if (structure := split_structure(answer)[1]) is None:
        raise TurnError(Code.BLOCKED, f"{frame.agent}'s middleware left no JSON object in its answer")
    screened: Json = frame.screen(structure)  # In JSON text an escape can hide a value from a guard.
    return screened


def _linked(schema: Json) -> Json:
    """A copy in which each reference shares its definition's parts. Expanding them could take for ever."""
    linked = deepcopy(schema)
    definitions = {**linked.get("definitions", {}), **linked.get("$defs", {})}
    parts: list[Any] = [linked]
    for part in parts:
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    for part in parts:
        name = str(part.get("$ref")).rpartition("/")[2] if isinstance(part, dict) and "$ref" in part else None
        if isinstance(found := definitions.get(name), dict):
            part.update(found)
    return linked


def _saying(reply: AIMessage, text: str) -> AIMessage:
    blocks = [] if isinstance(reply.content, str) else reply.content
    others = [each for each in blocks if isinstance(each, dict) and each.get("type") != "text"]
    return reply.model_copy(update={"content": [*others, {"type": "text", "text": text}] if others else text})


def _json_in(text: str) -> Any:
    """Models put fences and remarks round their JSON. Nothing is repaired: a cut reply must not pass."""
    for candidate in _candidates(text):
        try:
            return jsonish.loads(candidate)
        except ValueError:
            continue
    return None


def _candidates(text: str) -> Iterator[str]:
    yield text
    yield text.partition("```")[2].rpartition("```")[0].removeprefix("json")
    if starts := [at for at in map(text.find, "{[") if at >= 0]:
        yield text[min(starts) : max(map(text.rfind, "}]")) + 1]


def _completed(value: Any, schema: Any) -> Any:
    """Drop the fields that the schema shuts out, and make null those left out that may be null."""
    if not isinstance(schema, dict):
        return value
    if len(options := [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]) == 1:
        return _completed(value, options[0])
    if isinstance(value, list):
        return [_completed(each, schema.get("items")) for each in value]
    if (
        not isinstance(value, dict)
        or schema.get("additionalProperties") is not False
        or "patternProperties" in schema
    ):
        return value
    return {
        name: _completed(value.get(name), field)
        for name, field in schema.get("properties", {}).items()
        if name in value or (isinstance(field, dict) and {"type": "null"} in field.get("anyOf", ()))
    }


def _path(steps: Any) -> str:
    return ".".join(map(str, steps)) or "answer"
