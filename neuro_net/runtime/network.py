"""A network that is ready to run."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver

from neuro_net.config.schema import NetworkSpec
from neuro_net.errors import Code, TurnError, did_you_mean
from neuro_net.events import Attachment, Json
from neuro_net.runtime.agent import Agent
from neuro_net.runtime.agent_call import AgentStopped
from neuro_net.runtime.approvals import Refused, pass_gate
from neuro_net.runtime.assignments import start_variables
from neuro_net.runtime.background import Background
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import Conversation, newest
from neuro_net.runtime.masking import mask
from neuro_net.runtime.media import content_of, without_media
from neuro_net.runtime.middleware.layer import close_middleware
from neuro_net.runtime.models import Models
from neuro_net.runtime.sly_data import allowed
from neuro_net.runtime.structure_formats import split_structure
from neuro_net.runtime.structured_output import guarded_structure
from neuro_net.runtime.templates import Template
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
    template_of: Callable[[str], Template | None]
    """Compiles instructions that an override brings."""
    savers: list[tuple[str, BaseCheckpointSaver[Any]]]
    """Users' own checkpointers, each with its agent's name."""
    home: str
    """The name under which it stores and counts. A copy keeps its original's, and so its rate limits."""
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
    def prefix(self) -> str:
        """Before its agents' names, when another network calls it."""
        return f"/{self.home}/"

    @property
    def front_man(self) -> Agent:
        return self.agents[self.spec.entry_point]

    async def converse(
        self,
        client: Frame,
        text: str,
        conversation: Conversation | None = None,
        *,
        streams: bool = False,
        attachments: Sequence[Attachment] = (),
    ) -> Answer:
        """Answer a message. Raises TurnError, or pauses."""
        node, seconds = self.front_man.node, self.spec.request_timeout_seconds
        frame = client.child(node.name, client.memo.setdefault("front_man", {}))
        client.is_client = True
        if node.required_scopes or node.hitl_config.gates:  # A reservation's front man can inherit a gate.
            try:
                pass_gate(frame, self.tools[node.name][0], {"inquiry": text})
            except Refused as refusal:
                raise TurnError(Code.BLOCKED, str(refusal)) from None
        if self.spec.variables:
            start_variables(client, self.spec)
        tokens = TokenStream(frame) if streams and node.shows_output is not False else None
        asked: str | list[BaseMessage] = text
        if attachments:
            asked = [HumanMessage(content_of(text, attachments), id=secrets.token_hex(8))]
        self._forget_media(conversation)
        try:
            async with asyncio.timeout(seconds):
                with frame.working():
                    reply = await self.front_man.reply(frame, asked, conversation, tokens)
        except TimeoutError:
            message = f"{self.spec.name} took more than {seconds:g} s, its request_timeout_seconds"
            raise AgentStopped(Code.TIMEOUT, message) from None
        finally:
            self._forget_media(conversation)
        shown, structure = split_structure(reply) if node.structure_formats else (reply, None)
        if frame.memo.get("structured"):
            shown, structure = "", guarded_structure(frame, reply)
        if tokens:
            tokens.finish(reply, shown)
        if conversation:
            conversation.messages = newest(conversation.messages, node.max_message_history)
        return Answer(shown, structure, allowed(client.sly_data, node.allow.to_upstream.sly_data))

    def _forget_media(self, conversation: Conversation | None) -> None:
        if conversation and not self._keeps_media:
            conversation.messages = without_media(conversation.messages)

    @cached_property
    def _keeps_media(self) -> bool:
        readers = self.spec.nodes if self.spec.architecture != "tree" else [self.front_man.node]
        return any(node.prompt_config.include_media_in_history for node in readers)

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
