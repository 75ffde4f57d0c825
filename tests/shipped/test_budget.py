import pytest
from desks import entry, tree

from neuro_net import ConfigError, TurnError
from neuro_net.errors import Code
from neuro_net.testing import completions

CALL_COST = (10 * 2.5 + 5 * 10) / 1e6


def budget(args):
    return entry("BudgetMiddleware", args)


@pytest.mark.parametrize("place", ["everywhere", "front"])
@pytest.mark.parametrize(
    "args", ["max_model_calls = 2", "max_tokens = 40", f"max_cost = {2.5 * CALL_COST:f}"]
)
async def test_it_holds_across_parallel_agents(load, endpoint, place, args):
    network = await tree(load, **{place: budget(args)})
    with pytest.raises(TurnError) as caught:
        await network.chat("hello")
    assert caught.value.code == Code.BUDGET_EXCEEDED
    assert len(endpoint.requests) <= (2 if "calls" in args else 3)


async def test_each_turn_may_use_all_of_it(load):
    network = await tree(load, budget("max_model_calls = 4, max_tokens = 60, max_cost = 0.01"))
    assert [(await network.chat("hello")).usage.model_calls for _ in range(2)] == [4, 4]


@pytest.mark.parametrize("place", ["everywhere", "front"])
async def test_a_model_with_no_price_is_not_free(load, place):
    network = await tree(load, **{place: budget("max_cost = 1")}, leaf_model="openai:homemade")
    with pytest.raises(TurnError, match="openai:homemade has no known price") as caught:
        await network.chat("hello")
    assert caught.value.code == Code.BUDGET_EXCEEDED


async def test_a_model_may_be_declared_free(load):
    network = await tree(load, budget("max_cost = 1, free_models = [homemade]"), leaf_model="openai:homemade")
    assert (await network.chat("hello")).usage.cost == pytest.approx(2 * CALL_COST)


async def test_a_model_that_reports_no_tokens_is_not_unlimited(load, monkeypatch):
    monkeypatch.setattr(completions, "USAGE", None)
    network = await tree(load, budget("max_tokens = 1000"))
    with pytest.raises(TurnError, match="reports no token counts"):
        await network.chat("hello")


@pytest.mark.parametrize(
    ("args", "message"), [("", "give max_model_calls"), ("max_cost = 0", "greater than 0")]
)
async def test_wrong_arguments(load, args, message):
    with pytest.raises(ConfigError, match=message):
        await tree(load, budget(args))
