"""Real servers, killed under load. KILL_ROUNDS=50 shares that many kills among the three stores."""

import asyncio
import itertools
import os
import random
from collections import Counter

from counter import asked, collect, until

from neuro_net import TurnError
from neuro_net.chatting import final_of
from neuro_net.errors import Code
from neuro_net.events import Decision, Turn

ROUNDS = int(os.environ.get("KILL_ROUNDS", "6"))
STORES = ["sqlite", "postgresql", "redis"]


class Customer:
    """Talks in one session, and sends again whatever a kill left unanswered."""

    def __init__(self, name, seed):
        self.name, self.chance = name, random.Random(seed)
        self.orders = (f"{name}-{number}" for number in itertools.count())
        self.heard, self.refunded, self.waiting = [], [], ()
        self.unanswered = None
        self.cut = 0

    async def talk(self, client):
        while await self.send(client, self.next_turn()):
            pass

    def next_turn(self):
        order = next(self.orders)
        options = {"session_id": self.name, "request_id": order if self.chance.random() < 0.5 else None}
        if self.waiting:
            return Turn(decisions=[Decision(each.id) for each in self.waiting], **options)
        kinds = ["hello {0}", "do refund:{0}", "do charge:{0} back_office:{0}"]
        text = self.chance.choice(kinds).format(order)
        return Turn("main", text, **options)

    async def send(self, client, turn):
        self.unanswered = turn
        try:
            final = await final_of(client.run(turn))
        except TurnError as error:
            if error.code is Code.UNAVAILABLE:
                return False
            raise
        self.unanswered = None
        self.heard += [turn.text] if turn.text else []
        self.refunded += [each.args["order"] for each in self.waiting]
        self.waiting = final.approvals
        return True

    async def come_back(self, client):
        turn = self.unanswered
        if self.heard:
            session = await client.session(self.name)
            assert session.status != "running"
            assert [text for text in asked(session) if text in self.heard] == self.heard
            assert (turn and turn.decisions) or {each.id for each in self.waiting} <= {
                each.id for each in session.approvals
            }
        if turn and (turn.decisions or turn.request_id):
            try:
                assert await self.send(client, turn)
            except TurnError as error:
                assert error.code is (Code.INTERRUPTED if turn.request_id else Code.NOT_FOUND)  # noqa: PT017
                self.waiting, self.cut = (), self.cut + 1


async def test_a_kill_loses_no_answered_turn_and_repeats_no_tool(spawn, durable_store_url, ledger):
    place = STORES.index(durable_store_url.partition(":")[0])
    chance = random.Random(place)
    customers = [Customer(f"c{number}", chance.random()) for number in range(8)]
    rounds = len(range(place, ROUNDS, len(STORES)))
    for number in range(rounds + 1):
        server = await spawn(durable_store_url)
        await asyncio.gather(*(each.come_back(server.client) for each in customers))
        if number == rounds:
            break
        talking = asyncio.gather(*(each.talk(server.client) for each in customers))
        before = len(ledger.lines)

        async def is_busy(talking=talking, before=before):
            return talking.done() or len(ledger.lines) > before + 2

        await until(is_busy)
        await asyncio.sleep(chance.uniform(0, 0.6))
        server.kill()
        await talking
    runs = Counter(ledger.lines)
    assert [line for line, count in runs.items() if count > 1] == []
    assert all(f"refund {order}" in runs for each in customers for order in each.refunded)
    heard, cut = sum(len(each.heard) for each in customers), sum(each.cut for each in customers)
    print(f"{rounds} kills, {heard} answered messages, {len(runs)} tool runs, {cut} retries refused")


async def test_after_a_kill_a_pause_resumes_without_its_finished_sibling(spawn, durable_store_url, ledger):
    server = await spawn(durable_store_url)
    paused = await server.client.chat("main", "do charge:1 back_office:1")
    gated = await server.client.chat("main", "do slow_refund:2", session_id="cut")
    decision = Decision(gated.approvals[0].id)
    cut = await server.client.start("", "", decisions=[decision])
    await ledger.reached("began 2")
    server.kill()

    client = (await spawn(durable_store_url)).client
    await client.decide(Decision(paused.approvals[0].id))
    session = await client.session("cut")
    assert (session.status, "may have run" in session.messages[-1]["text"]) == ("interrupted", True)
    assert (await collect(client.rejoin(cut)))[-1].code is Code.INTERRUPTED
    assert (await collect(client.stream("", "", decisions=[decision])))[-1].code is Code.NOT_FOUND
    assert (await client.chat("main", "hello", session_id="cut", overlap="reject")).text == "heard hello"
    assert ledger.lines == ["charge 1", "began 2", "refund 1"]
