"""What to do when a model fails that only assists an agent."""

import logging

from neuro_net.errors import Code, TurnError

log = logging.getLogger(__name__)


def carry_on_after(error: Exception, consequence: str) -> None:
    """Log the failure without its text, which may quote the conversation. Raise one that ends the turn."""
    if isinstance(error, TurnError) and error.code in (Code.BUDGET_EXCEEDED, Code.LIMIT_EXCEEDED):
        raise error
    log.warning("%s (%s)", consequence, error.code if isinstance(error, TurnError) else type(error).__name__)
