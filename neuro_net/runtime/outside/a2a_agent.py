"""An A2A agent as a tool, named by the URL of its card. `sly_data` crosses only as `allow` says."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from langchain_core.tools import BaseTool
from yarl import URL

from neuro_net import jsonish
from neuro_net.config.schema import Allow, NodeSpec
from neuro_net.events import Json
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.outside.extras import import_with
from neuro_net.runtime.outside.hops import late, onward_headers
from neuro_net.runtime.outside.mcp_servers import Server
from neuro_net.runtime.outside.recent import Recent
from neuro_net.runtime.sly_data import allowed
from neuro_net.runtime.tools.base import INQUIRY, NodeTool, ToolFailure
from neuro_net.runtime.tools.external import report_missing, tool_name

_CLIENT = "neuro_net.runtime.outside.a2a_client"


def is_card(url: URL) -> bool:
    return url.name in ("agent-card.json", "agent.json")


def agent_name(card: str, node: NodeSpec) -> str:
    """As the URL has it, since a name from the card could take another tool's place."""

    def steps(reference: str) -> list[str]:
        url = URL(reference)
        path = [each for each in url.parts[1 : -1 if is_card(url) else None] if each != ".well-known"]
        return [url.host or "", *path]

    own = steps(card)
    others = [steps(each) for each in node.tools if isinstance(each, str) and each != card and "/" in each]
    if all(each[-1] != own[-1] for each in others):
        return tool_name(f"/{own[-1]}")
    return tool_name("/".join(["", f"{own[0]}_{URL(card).port}", *own[1:]]))


class A2aAgent:
    def __init__(
        self,
        server: Server,
        headers: Mapping[str, str],
        name: str,
        allow: Allow,
        seconds: float,
        known: Recent[NodeTool],
    ) -> None:
        self._server = server
        self._label = f"the A2A agent at {URL(server.url or '').with_user(None).with_query(None)}"
        self._headers = headers
        self._name = name
        self._allow = allow
        self._seconds = seconds
        self._known = known

    async def tools(self, frame: Frame) -> list[BaseTool]:
        try:
            server = self._server.signed(frame.sly_data, self._headers)
            limit = frame.run.resources.settings.max_message_bytes
            return [await self._known.get((self, server), partial(self._describe, server, limit))]
        except ToolFailure as error:
            report_missing(frame, self._label, error)
            return []

    async def _describe(self, server: Server, limit: int) -> NodeTool:
        agent = await (await import_with("a2a", _CLIENT)).Agent.find(server, limit)
        return NodeTool.of("network", self._name, agent.description, INQUIRY, partial(self._call, agent))

    async def _call(self, agent: Any, frame: Frame, args: Json) -> str:
        sly_data = jsonish.loads(jsonish.dumps(allowed(frame.sly_data, self._allow.to_downstream.sly_data)))
        try:
            async with asyncio.timeout(self._seconds):
                text, returned = await agent.ask(args["inquiry"], sly_data, onward_headers(frame))
        except TimeoutError:
            raise late(self._label, self._seconds) from None
        except ToolFailure as error:
            raise ToolFailure(f"{self._label} failed: {error}") from None
        frame.sly_data.update(allowed(returned, self._allow.from_downstream.sly_data))
        return str(text)
