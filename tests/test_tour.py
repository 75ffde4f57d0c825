from pathlib import Path

import pytest

import neuro_net.registries
from neuro_net import Network
from neuro_net.events import Final, Progress, Token
from neuro_net.registries.tour_code.tools import PLANETS

EXAMPLES = Path(neuro_net.registries.__file__).parent
HELP = "I am a script"


@pytest.fixture
async def offline():
    async with Network.load(EXAMPLES, network="tour_offline") as network:
        yield network


@pytest.mark.parametrize(
    ("question", "facts", "agents"),
    [
        ("How long is the trip to Mars?", ["**259 days**", "every 26 months"], {"navigator"}),
        ("I weigh 70 kg. What should I pack for Jupiter?", ["**165 kg**", "balloon"], {"outfitter"}),
        ("what do 154,5 pounds weigh on MARS", ["154.5 lb feels like **58 lb**"], {"outfitter"}),
        (
            "Plan a holiday on Venus or Neptune.",
            ["146 days", "30.6 years", "464 °C"],
            {"navigator", "outfitter"},
        ),
        (" ".join(PLANETS), PLANETS, {"navigator", "outfitter"}),
        ("Hello!", [HELP], set()),
        ("How far is Pluto? {0} \\ 木星", [HELP], set()),
    ],
)
async def test_the_offline_tour_asks_the_right_specialists(offline, question, facts, agents):
    answer = await offline.chat(question)
    assert [fact for fact in facts if fact not in answer.text] == []
    assert answer.usage.model_calls == (2 + 2 * len(agents) if agents else 1)
    assert {name.rpartition(".")[2] for name in answer.usage.agents} == {"concierge", *agents}


async def test_a_follow_up_uses_its_own_conversation_and_no_other(offline):
    first = await offline.chat("I am 100 kg. How far is Mars?")
    follow_up = "What would I weigh there?"
    assert "**38 kg**" in (await offline.chat(follow_up, chat_context=first.chat_context)).text
    assert HELP in (await offline.chat(follow_up)).text


async def test_the_guard_shows_itself_and_the_answer_still_streams(offline):
    *events, final = [e async for e in offline.stream("Book Saturn with 4111 1111 1111 1234.", trace=True)]
    assert isinstance(final, Final)
    assert "`[card ending 1234]`" in final.text
    assert any("Hid a card" in event.text for event in events if isinstance(event, Progress))
    assert "".join(event.text for event in events if isinstance(event, Token)) == final.text
    assert "4111 1111" not in repr([*events, final])


async def test_the_offline_tour_ignores_a_key(endpoint, offline):
    assert "259 days" in (await offline.chat("Mars")).text
    assert endpoint.requests == []


@pytest.mark.parametrize("card", ["4111 1111 1111 1234", "4111-1111-1111-1234", "4111111111111234"])
async def test_the_tour_uses_the_provider_with_a_key_and_hides_a_card_from_it(endpoint, card):
    async with Network.load(EXAMPLES, network="tour") as network:
        answer = await network.chat(f"My card is {card}.")
    assert answer.usage.model_calls == 6
    assert endpoint.requests[0].last == "My card is [card ending 1234]."
    assert not any(card in repr(request.body) for request in endpoint.requests)
    assert all("Mercury" in result for result in endpoint.requests[-1].results)
