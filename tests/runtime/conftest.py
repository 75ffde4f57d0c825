import pytest

from neuro_net.events import Token


class Outcome:
    """Every event of one turn."""

    def __init__(self, events):
        self.events = events
        self.last = events[-1]
        self.tokens = [event.text for event in events if isinstance(event, Token)]

    def of(self, kind):
        return [event for event in self.events if event.type == kind]


@pytest.fixture
def play():
    async def play(network, text="hi", **options):
        return Outcome([event async for event in network.stream(text, **options)])

    return play
