"""What a step or a worker is given: the conversation, and what others have made so far."""

import secrets
from collections.abc import Iterable, Sequence

from langchain_core.messages import BaseMessage, HumanMessage

from neuro_net.config.schema import NodeSpec
from neuro_net.runtime.history import Conversation, without_tools
from neuro_net.runtime.media import without_media
from neuro_net.runtime.prompts import Messages


def briefing(
    node: NodeSpec, messages: Messages, notes: Sequence[str]
) -> tuple[list[BaseMessage], Conversation]:
    """Return this turn's messages, and the conversation before them. All are the agent's own copies."""
    # Middleware's notes are left out, since the agent's own copy of that middleware adds them again.
    past = [each.model_copy() for each in without_tools(messages.past) if each.type != "system"]
    asked = [messages.asked.model_copy(update={"id": messages.asked.id or secrets.token_hex(8)})]
    if notes:  # Not as an assistant's message, which a provider would take for the start of the reply.
        asked.append(HumanMessage("\n\n".join(notes), id=secrets.token_hex(8)))
    return asked, Conversation(
        past if node.prompt_config.include_media_in_history else without_media(past), {}
    )


def notes_for(node: NodeSpec, outputs: Iterable[tuple[NodeSpec, str]]) -> list[str]:
    config = node.prompt_config

    def is_given(author: NodeSpec) -> bool:
        if node.dependencies:
            return author.name in node.dependencies
        return bool(config.include_history) and (
            config.include_internal_messages or author.shows_output is not False
        )

    return [f"Output of {author.name}:\n{text}" for author, text in outputs if is_given(author)]
