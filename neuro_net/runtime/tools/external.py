"""Another network as a tool. `sly_data` and events cross its edge only as `allow` says."""

import logging
import re
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.tools import BaseTool

from neuro_net.config.schema import Allow
from neuro_net.errors import TurnError
from neuro_net.events import Json, Progress
from neuro_net.runtime.agent_call import AgentStopped
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.sly_data import allowed
from neuro_net.runtime.tools.base import INQUIRY, NodeTool, ToolFailure, as_text

log = logging.getLogger(__name__)


class LocalNetwork:
    """A `/name` entry. Each turn sees the version of that network that was served when it began."""

    def __init__(self, reference: str, allow: Allow) -> None:
        self.reference = reference
        self._allow = allow
        self._tools: WeakKeyDictionary[Any, NodeTool] = WeakKeyDictionary()

    async def tool(self, frame: Frame) -> NodeTool:
        network = await frame.run.directory.find(self.reference[1:])
        if network not in self._tools:
            function = network.front_man.node.function
            description = function.description or f"The network {network.spec.name}."
            name, schema = tool_name(self.reference), function.parameters or INQUIRY
            self._tools[network] = NodeTool.of("network", name, description, schema, self._call)
        return self._tools[network]

    async def tools(self, frame: Frame) -> list[BaseTool]:
        try:
            return [await self.tool(frame)]
        except TurnError as error:
            report_missing(frame, self.reference, error)
            return []

    async def _call(self, frame: Frame, args: Json) -> str:
        caller_data, allow = frame.sly_data, self._allow
        inside = frame.across(
            await frame.run.directory.find(self.reference[1:]),
            frame.memo.setdefault("sly_data", allowed(caller_data, allow.to_downstream.sly_data)),
            muted=not relays(allow, self.reference),
        )
        try:
            answer = await inside.network.converse(inside, fenced(args))
        except AgentStopped as error:
            raise ToolFailure(error.message) from None
        del frame.memo["sly_data"]
        caller_data.update(allowed(answer.sly_data, allow.from_downstream.sly_data))
        return result_text(answer.text, answer.structure)


def tool_name(reference: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", reference.replace("/", "__"))[-64:]


def relays(allow: Allow, reference: str) -> bool:
    messages = allow.from_downstream.messages
    return messages if isinstance(messages, bool) else reference in messages


def fenced(data: Json) -> str:
    return f"```json\n{as_text({name: value for name, value in data.items() if value is not None})}\n```"


def result_text(text: str, structure: Json | None) -> str:
    return text if structure is None else f"{text}\n```json\n{as_text(structure)}\n```".lstrip()


def report_missing(frame: Frame, reference: str, error: Exception) -> None:
    """The agent goes on without a tool that it cannot reach, and both the log and the client hear of it."""
    message = frame.run.mask(f"{frame.agent} goes on without {reference}: {error}")
    log.warning("%s", message)
    frame.emit(Progress(text=message))
