"""A network that is ready to run, and one turn on it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

from neuro_net.config.schema import NetworkSpec
from neuro_net.errors import Code, did_you_mean
from neuro_net.events import Final, Json
from neuro_net.runtime.agent import Agent
from neuro_net.runtime.agent_call import AgentStopped
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import newest, paired, read_context, write_context
from neuro_net.runtime.middleware.plan import Middleware
from neuro_net.runtime.models import Models
from neuro_net.runtime.run import Run
from neuro_net.runtime.sly_data import allowed, copy_data
from neuro_net.runtime.structure import split_structure
from neuro_net.runtime.tokens import TokenStream
from neuro_net.runtime.tools.base import NodeTool, as_text
from neuro_net.runtime.tools.external import LocalNetwork


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    structure: Json | None
    sly_data: Json
    """What `allow.to_upstream` lets out."""
    history: list[BaseMessage]


@dataclass(frozen=True, eq=False)
class CompiledNetwork:
    spec: NetworkSpec
    models: Models
    agents: dict[str, Agent]
    tools: dict[str, list[BaseTool]]
    """By node: one each, except for a toolkit."""
    shared: list[Middleware]
    """The middleware instances that live as long as the network."""
    state: dict[Any, Any] = field(default_factory=dict)

    @property
    def front_man(self) -> Agent:
        return self.agents[self.spec.entry_point]

    async def take_turn(self, run: Run) -> Final:
        """Answer a client. Events go to the run as they happen; a failure is a TurnError."""
        turn = run.turn
        history = read_context(turn.chat_context) if turn.chat_context else []
        client = Frame(run, self, copy_data(turn.sly_data))
        run.sly_data_copies.append(client.sly_data)
        answer = await self.converse(client, turn.text, history, streams=turn.tokens)
        return Final(
            origin=(self.spec.entry_point,),
            text=answer.text,
            structure=answer.structure,
            sly_data=answer.sly_data,
            usage=run.usage,
            chat_context=write_context(answer.history),
        )

    async def converse(
        self, client: Frame, text: str, history: Sequence[BaseMessage], *, streams: bool = False
    ) -> Answer:
        node, seconds = self.front_man.node, self.spec.request_timeout_seconds
        frame = client.child(node.name)
        tokens = TokenStream(frame) if streams else None
        try:
            async with asyncio.timeout(seconds):
                with frame.working():
                    reply = await self.front_man.reply(frame, text, history, tokens)
        except TimeoutError:
            message = f"{self.spec.name} took more than {seconds:g} s, its request_timeout_seconds"
            raise AgentStopped(Code.TIMEOUT, message) from None
        shown, structure = split_structure(reply.text) if node.structure_formats else (reply.text, None)
        if tokens:
            tokens.finish(reply.text, shown)
        kept = paired(newest(reply.history, node.max_message_history))
        return Answer(shown, structure, allowed(client.sly_data, node.allow.to_upstream.sly_data), kept)

    async def use_tool(self, caller: Frame, name: str, args: Json, sly_data: Json | None) -> str:
        """Call a node for a tool or middleware, whose arguments are trusted as they are."""
        caller.run.check()
        if name.startswith("/"):
            nodes = {node.name: node for node in self.spec.nodes}
            node = next(nodes[each] for each in reversed(caller.origin) if each in nodes)
            tool: BaseTool = await LocalNetwork(name, node.allow).tool(caller)
        elif name in self.tools:
            tool = self.tools[name][0]
        else:
            raise LookupError(f"{self.spec.name} has no tool '{name}'{did_you_mean(name, self.tools)}")
        frame = caller.child(tool.name)
        if sly_data is not None and sly_data is not frame.sly_data:
            frame.sly_data = sly_data
            frame.run.sly_data_copies.append(sly_data)
        return (
            await tool.call(frame, args) if isinstance(tool, NodeTool) else as_text(await tool.ainvoke(args))
        )
