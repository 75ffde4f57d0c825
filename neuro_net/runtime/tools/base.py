"""The one kind of tool that the runtime makes, whatever stands behind it."""

from collections.abc import Awaitable, Callable, Sequence
from copy import deepcopy
from typing import Any, Literal, Protocol, cast

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from pydantic_core import to_json

from neuro_net import jsonish
from neuro_net.config.parameters import validator_of
from neuro_net.errors import NeuroNetError
from neuro_net.events import Json
from neuro_net.runtime.approvals import pass_gate
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.models.host import current_host

INQUIRY: Json = {
    "type": "object",
    "properties": {"inquiry": {"type": "string", "description": "What is asked of this agent."}},
    "required": ["inquiry"],
}
NO_PARAMETERS: Json = {"type": "object", "properties": {}}
_DECLARING = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf")
"""With one of these, a schema can have arguments that its `properties` do not list."""

Kind = Literal["agent", "network", "coded_tool"]
Check = Callable[[Json], Json]
Runner = Callable[[Frame, Json], Awaitable[Any]]


class BadArguments(NeuroNetError):  # noqa: N818
    """The model called a tool wrongly, and may try again."""


class ToolFailure(NeuroNetError):  # noqa: N818
    """A callee gave no result. Its caller is told so, and goes on."""


class ToolSource(Protocol):
    """An entry of an agent's `tools` that can only be resolved when the agent starts."""

    async def tools(self, frame: Frame) -> Sequence[BaseTool]: ...


class NodeTool(BaseTool):
    """Runs in a frame of its own, beneath its caller's. It skips LangChain's callbacks, which cost more."""

    runner: Runner
    check: Check
    """Turns the model's arguments into the runner's, or raises BadArguments."""

    @classmethod
    def of(
        cls, kind: Kind, name: str, description: str, schema: Json, runner: Runner, check: Check | None = None
    ) -> "NodeTool":
        return cls(
            name=name,
            description=description,
            args_schema=schema,
            metadata={"kind": kind},
            runner=runner,
            check=check or checker(schema),
        )

    async def call(self, frame: Frame, args: Json) -> str:
        args = pass_gate(frame, self, args)
        with frame.working():
            return as_text(await self.runner(frame, args))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        """For middleware that calls a tool itself."""
        is_call = input.get("type") == "tool_call" and "args" in input
        args = self.check(input["args"] if is_call else input)
        text = await call_from_code(cast(Frame, current_host.get()), self, args)
        return ToolMessage(text, tool_call_id=input["id"], name=self.name) if is_call else text

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("the tools of a network are async: use `await tool.ainvoke(...)`")


async def call_from_code(caller: Frame, tool: BaseTool, args: Json, sly_data: Json | None = None) -> str:
    """A tool's body runs again when a pause inside it ends. The calls that it had finished do not."""
    caller.run.check()
    what = f"{tool.name} {as_text(args)}"
    caller.uses[what] += 1
    key, uses = f"{what} {caller.uses[what]}", caller.memo.setdefault("uses", {})
    if isinstance(earlier := uses.setdefault(key, {}), str):
        return earlier
    frame = caller.child(tool.name, earlier)
    if sly_data is not None and sly_data is not frame.sly_data:
        frame.sly_data = sly_data
        frame.run.sly_data_copies.append(sly_data)
    if isinstance(tool, NodeTool):
        text = await tool.call(frame, args)
    else:
        text = as_text(await tool.ainvoke(pass_gate(frame, tool, args)))
    if caller.is_middleware or caller.layers is not None:  # Their finished hooks do not run again.
        del uses[key]
        caller.uses[what] -= 1
    else:
        uses[key] = text
    return text


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else to_json(result, fallback=str, bytes_mode="base64").decode()


def checker(schema: Json, *, nulls: bool = False) -> Check:
    """Check arguments against a JSON Schema, fill in defaults, and drop what it does not declare.

    With `nulls`, an optional argument that is left out and has no default is present as None.
    """
    validator = validator_of(jsonish.dumps(schema))
    properties: Json = schema.get("properties", {})
    required = set(schema.get("required", ()))
    defaults = {name: each.get("default") for name, each in properties.items() if nulls or "default" in each}
    is_open = any(schema.get(key, False) is not False for key in _DECLARING)

    def check(args: Json) -> Json:
        given = {
            name: value
            for name, value in args.items()
            if ((value is not None or name in required) if name in properties else is_open)
        }
        if not validator.is_valid(given):
            faults = (
                f"{'.'.join(map(str, each.instance_path)) or 'arguments'}: {each.message[:200]}"
                for each in validator.iter_errors(given)
            )
            raise BadArguments("; ".join(faults))
        # Defaults are copied, since a tool may edit its arguments.
        return given | deepcopy({name: value for name, value in defaults.items() if name not in given})

    return check
