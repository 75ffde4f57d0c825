"""A tool or a network as a step. It is called as a model would call it, so every guard on tools applies."""

from collections.abc import Collection
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.tools import BaseTool

from neuro_net.config.schema import NodeSpec
from neuro_net.errors import Code, TurnError, did_you_mean
from neuro_net.events import Json
from neuro_net.runtime.assignments import constant, getter_of
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import text_of
from neuro_net.runtime.models.calls import functions_of, new_id
from neuro_net.runtime.prompts import Messages
from neuro_net.runtime.templates import Templates
from neuro_net.runtime.tool_control import as_reply, last_results, result_text


class OneCall:
    """Stands in for a model: first it calls the one tool, then it answers with the result."""

    def __init__(
        self, node: NodeSpec, sources: Collection[str], templates: Templates, tool: BaseTool | None
    ) -> None:
        """`sources` are the steps whose outputs fill the arguments, if there are no `inputs`."""
        self._node = node
        self._sources = sources
        self._inputs = {}
        known = _parameters(tool).get("properties", {}) if tool else node.inputs
        for name, value in node.inputs.items():
            place = node.source.at("inputs", name)
            if name not in known:
                raise place.error(f"the tool has no parameter '{name}'{did_you_mean(name, known)}")
            self._inputs[name] = getter_of(value, place, f"the input '{name}'", templates) or constant(value)

    async def __call__(self, frame: Frame, request: Any) -> ModelResponse[Any]:
        name = self._node.name
        if frame.memo.get("rounds"):
            results = [result for _, result in last_results(frame, request.messages)]
            if results and results[0].status != "error":
                return as_reply(result_text(results[0]))
            decided = frame.run.approvals.decided
            if any(id in decided and not decided[id].approve for id in frame.memo.get("waiting", ())):
                raise TurnError(Code.BLOCKED, f"the step {name} did not run: a person rejected it")
            reason = text_of(results[0]) if results else "middleware left no result"
            raise TurnError(Code.BAD_TOOL_CALL, f"the step {name} failed: {reason}")
        if len(request.tools) != 1:
            raise TurnError(
                Code.UNAVAILABLE, f"the step {name} cannot run: it has {len(request.tools)} tools to call"
            )
        args = self._arguments(frame, request)
        return as_reply("", tool_calls=[{"name": request.tools[0].name, "args": args, "id": new_id("call_")}])

    def _arguments(self, frame: Frame, request: Any) -> Json:
        if self._inputs:
            return {name: value for name, get in self._inputs.items() if (value := get(frame)) is not None}
        schema = _parameters(request.tools[0])
        fields = schema.get("properties", {})
        outputs = [each["output"] for name, each in frame.outputs.items() if name in self._sources]
        args = {
            name: value
            for output in outputs
            if isinstance(output, dict)
            for name, value in output.items()
            if name in fields and value is not None
        }
        missing = [name for name in schema.get("required", ()) if name not in args]
        if len(missing) == 1 and fields.get(missing[0], {}).get("type") == "string":
            texts = [each for each in outputs if isinstance(each, str)]
            args[missing[0]] = "\n\n".join(texts) or text_of(Messages.of(frame, request.messages).asked)
        return args


def _parameters(tool: BaseTool) -> Json:
    parameters: Json = (
        functions_of([tool])[0]["parameters"] if tool.args_schema else {"properties": tool.args}
    )
    return parameters
