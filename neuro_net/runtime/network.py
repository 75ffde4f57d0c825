"""A network that is ready to run."""

import asyncio
import logging
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import BaseTool

from neuro_net.config.schema import NetworkSpec
from neuro_net.errors import Code, did_you_mean
from neuro_net.events import Json
from neuro_net.runtime.agent import Agent
from neuro_net.runtime.agent_call import AgentStopped
from neuro_net.runtime.background import Background
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import Conversation, newest
from neuro_net.runtime.masking import mask
from neuro_net.runtime.middleware.layer import close_middleware
from neuro_net.runtime.models import Models
from neuro_net.runtime.sly_data import allowed
from neuro_net.runtime.structure import split_structure
from neuro_net.runtime.tokens import TokenStream
from neuro_net.runtime.tools.base import call_from_code
from neuro_net.runtime.tools.external import LocalNetwork

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    structure: Json | None
    sly_data: Json
    """What `allow.to_upstream` lets out."""


@dataclass(frozen=True, eq=False)
class CompiledNetwork:
    spec: NetworkSpec
    models: Models
    agents: dict[str, Agent]
    tools: dict[str, list[BaseTool]]
    """By node: one each, except for a toolkit."""
    lasting: list[Any]
    """What lives as long as the network: shared middleware, and what middleware made at load."""
    classes: dict[str, Any]
    """What each dotted path in the spec stands for."""
    state: dict[Any, Any] = field(default_factory=dict)

    _starting: Background = field(default_factory=Background)

    async def start(self) -> None:
        for model in {id(agent.model): agent.model for agent in self.agents.values()}.values():
            await model.warm()
        for each in self.lasting:
            if hasattr(each, "astart"):
                self._starting.start(each.astart, self._explain, seconds=None)

    async def aclose(self) -> None:
        await self._starting.drain(0)
        for each in reversed(self.lasting):
            try:
                await close_middleware(each)
            except Exception as error:
                log.error("%s.aclose raised %s", type(each).__name__, self._explain(error))

    def _explain(self, error: Exception) -> str:
        return mask(f"{type(error).__name__}: {error}", self.models.secrets())

    @property
    def front_man(self) -> Agent:
        return self.agents[self.spec.entry_point]

    async def converse(
        self, client: Frame, text: str, conversation: Conversation | None = None, *, streams: bool = False
    ) -> Answer:
        """Answer a message. Raises TurnError, or pauses."""
        node, seconds = self.front_man.node, self.spec.request_timeout_seconds
        frame = client.child(node.name, client.memo.setdefault("front_man", {}))
        tokens = TokenStream(frame) if streams else None
        try:
            async with asyncio.timeout(seconds):
                with frame.working():
                    reply = await self.front_man.reply(frame, text, conversation, tokens)
        except TimeoutError:
            message = f"{self.spec.name} took more than {seconds:g} s, its request_timeout_seconds"
            raise AgentStopped(Code.TIMEOUT, message) from None
        shown, structure = split_structure(reply) if node.structure_formats else (reply, None)
        if tokens:
            tokens.finish(reply, shown)
        if conversation:
            conversation.messages = newest(conversation.messages, node.max_message_history)
        return Answer(shown, structure, allowed(client.sly_data, node.allow.to_upstream.sly_data))

    async def use_tool(self, caller: Frame, name: str, args: Json, sly_data: Json | None) -> str:
        """Call a node for a tool or middleware, whose arguments are trusted as they are."""
        if name.startswith("/"):
            nodes = {node.name: node for node in self.spec.nodes}
            node = next(nodes[each] for each in reversed(caller.origin) if each in nodes)
            tool: BaseTool = await LocalNetwork(name, node.allow).tool(caller)
        elif name in self.tools:
            tool = self.tools[name][0]
        else:
            raise LookupError(f"{self.spec.name} has no tool '{name}'{did_you_mean(name, self.tools)}")
        return await call_from_code(caller, tool, args, sly_data)
