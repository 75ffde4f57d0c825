"""The tour's middleware: an ordinary LangChain AgentMiddleware."""

import re
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain_core.messages import HumanMessage

CARD = re.compile(r"\d(?:[\s.-]{0,3}\d){12,}")


class CardGuard(AgentMiddleware):
    """Hides card numbers from the model, and so from the agents it calls and from the history."""

    def __init__(self, digits_kept: int, progress_reporter: Any) -> None:
        # `digits_kept` comes from `args` in the network file. `progress_reporter` is injected by its name,
        # as `sly_data`, `journal` and `chat_history` would be.
        self.digits_kept = digits_kept
        self.progress_reporter = progress_reporter

    async def abefore_agent(self, state: AgentState[Any], runtime: Any) -> dict[str, Any] | None:
        # A message with the id of an earlier one replaces it.
        masked = [
            HumanMessage(CARD.sub(self._mask, message.text), id=message.id)
            for message in state["messages"]
            if isinstance(message, HumanMessage) and CARD.search(message.text)
        ]
        if not masked:
            return None
        await self.progress_reporter.async_report_progress({}, "Hid a card number from the model.")
        return {"messages": masked}

    def _mask(self, card: re.Match[str]) -> str:
        digits = re.sub(r"\D", "", card[0])
        return f"[card ending {digits[len(digits) - self.digits_kept :]}]"
