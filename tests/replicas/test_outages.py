"""A replica is killed under load, and then the store."""

import asyncio
import itertools
from collections import Counter

from fleet import outcome, until
from sessions.counter import asked

from neuro_net.errors import Code

CUSTOMERS = 6
MOST_TURNS = 2000


class Customer:
    """Talks in one session, to each replica in turn, as through a load balancer."""

    def __init__(self, name):
        self.name, self.heard, self.failures = name, [], Counter()

    async def talk(self, clients, closing):
        for number, client in zip(range(MOST_TURNS), itertools.cycle(clients)):
            if closing.is_set():
                return
            text = f"do charge:{self.name}-{number}"
            result = await outcome(client, "main", text, session_id=self.name)
            if result == "done: charged":
                self.heard.append(text)
            else:
                self.failures[result] += 1
                await asyncio.sleep(0.02)


async def all_are_served(customers):
    before = [len(each.heard) for each in customers]
    await until(lambda: all(len(each.heard) >= old + 3 for each, old in zip(customers, before, strict=True)))


async def test_no_answered_turn_is_lost_and_service_resumes(replicas, store_server, ledger):
    doomed, survivor = await replicas(2, store=store_server.new_url())
    customers, closing = [Customer(f"c{number}") for number in range(CUSTOMERS)], asyncio.Event()
    async with asyncio.TaskGroup() as group:
        for each in customers:
            group.create_task(each.talk([doomed.client, survivor.client], closing))
        await all_are_served(customers)
        assert not any(each.failures for each in customers)

        await doomed.kill()
        await all_are_served(customers)

        await asyncio.to_thread(store_server.kill)
        assert await outcome(survivor.client, "main", "hi", session_id="new") is Code.UNAVAILABLE
        assert await outcome(survivor.client, "limited", "hi") is Code.UNAVAILABLE
        assert await outcome(survivor.client, "main", "hi") == "heard hi"
        await asyncio.to_thread(store_server.start)
        await all_are_served(customers)
        closing.set()

    for each in customers:
        stored = asked(await survivor.client.session(each.name))
        assert [text for text in stored if text in each.heard] == each.heard
        assert set(each.failures) == {Code.UNAVAILABLE}
    assert max(Counter(ledger.lines).values()) == 1
    assert await outcome(survivor.client, "limited", "hi") == "heard hi"
    assert "Traceback" not in survivor.log
