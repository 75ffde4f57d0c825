"""What the user sees of an agent beneath the front man, and the hints of `streaming_config`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from langchain_core.messages import AIMessage, BaseMessage

from neuro_net.config.schema import NodeSpec, StreamingSpec
from neuro_net.events import Progress
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.history import Conversation
from neuro_net.runtime.tokens import TokenStream

if TYPE_CHECKING:
    from neuro_net.runtime.agent import Agent


async def heard(
    agent: Agent,
    frame: Frame,
    asked: str | Sequence[BaseMessage],
    conversation: Conversation | None = None,
    *,
    alone: bool = False,
    is_answer: bool = False,
) -> str:
    """Run the agent, and show its words if they are meant for the user.

    Only an agent that works `alone` streams. The others' words go whole, so that no two texts are mixed.
    """
    caller, shown = frame.parent, agent.node.shows_output
    assert caller
    is_live = alone and caller.tokens is not None
    if not (shown or (shown is None and is_answer and is_live)):
        return await agent.reply(frame, asked, conversation)
    stream = TokenStream(frame)
    text = await agent.reply(frame, asked, conversation, stream if is_live else None)
    if (
        stream.started
        or frame.said
        or (shown and frame.run.turn.tokens and not (frame.muted or frame.veiled))
    ):
        screened = frame.screen(text)
        stream.finish(screened, screened)
        if not is_answer:
            stream.end_paragraph()
        caller.said = (*caller.said, screened)
    return text


def announce(frame: Frame, node: NodeSpec, config: StreamingSpec) -> None:
    if frame.memo.get("announced"):  # It is going on after a pause.
        return
    frame.memo["announced"] = True
    if config.main_chatbox:
        frame.emit(Progress(structure={"main_chatbox": True}))
    if config.send_preview_snippet:
        preview = node.function.description or node.name
        frame.emit(Progress(text=preview, structure={"preview": preview}))


def show_reasoning(frame: Frame, messages: Sequence[BaseMessage]) -> None:
    if frame.veiled:
        return
    for message in messages:
        blocks = message.content_blocks if isinstance(message, AIMessage) else ()
        if text := "\n\n".join(
            each.get("reasoning", "") for each in blocks if each["type"] == "reasoning"
        ).strip():
            frame.emit(Progress(text=text, structure={"reasoning": True}))
