"""Caps what one turn may spend."""

from collections.abc import Awaitable, Callable, Sequence

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from pydantic import PositiveFloat, PositiveInt

from neuro_net.context import ActivationCapsule
from neuro_net.errors import Code, TurnError


class BudgetMiddleware(AgentMiddleware):
    """Ends the turn with `budget_exceeded` when all its agents together pass a limit."""

    streams = True
    checked_at_load = True

    def __init__(
        self,
        activation_capsule: ActivationCapsule,
        *,
        max_model_calls: PositiveInt | None = None,
        max_tokens: PositiveInt | None = None,
        max_cost: PositiveFloat | None = None,
        free_models: Sequence[str] = (),
    ) -> None:
        if not (max_model_calls or max_tokens or max_cost):
            raise ValueError("give max_model_calls, max_tokens or max_cost")
        self._capsule = activation_capsule
        self._max_tokens = max_tokens
        self._max_cost = max_cost
        self._free_models = free_models
        # Here and not in a hook, which an outer middleware could precede or skip. At load there is no turn.
        if activation_capsule:
            activation_capsule.limit_turn(model_calls=max_model_calls, tokens=max_tokens, cost=max_cost)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        self._refuse_unmeasured()
        response = await handler(request)
        self._refuse_unmeasured()
        return response

    def _refuse_unmeasured(self) -> None:
        """A model whose use counts as nothing would never reach the limit."""
        if not (self._max_tokens or self._max_cost):
            return
        for model, used in self._capsule.usage.models.items():
            is_free = model in self._free_models or model.partition(":")[2] in self._free_models
            needs_price = self._max_cost and not is_free
            if not used.total_tokens and (self._max_tokens or needs_price):
                fault = f"{model} reports no token counts; use max_model_calls"
            elif needs_price and not used.cost:
                fault = f"{model} has no known price; give one in an llm_info_file, or list it in free_models"
            else:
                continue
            raise TurnError(Code.BUDGET_EXCEEDED, f"the turn's budget cannot be kept: {fault}")
