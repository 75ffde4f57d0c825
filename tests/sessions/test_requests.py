import asyncio

import pytest
from counter import asked, collect

from neuro_net import TurnError
from neuro_net.errors import Code
from neuro_net.events import Decision


@pytest.mark.parametrize("session_id", [None, "s"])
async def test_a_retried_request_runs_once(shop, store_url, ledger, session_id):
    network = await shop(store_url)
    options = {"request_id": "r", "session_id": session_id}
    finals = await asyncio.gather(*(network.chat("do charge:1", **options) for _ in range(4)))
    assert finals == [await network.chat("do charge:1", **options)] * 4
    assert ledger.lines == ["charge 1"]
    with pytest.raises(TurnError, match="used for another request"):
        await network.chat("do charge:2", **options)


async def test_a_retry_gets_the_same_failure_pause_or_decision(shop, store_url, ledger, endpoint):
    network = await shop(store_url)
    failures = [await collect(network.stream("fail", request_id="a")) for _ in range(2)]
    assert (failures[0], failures[0][-1].code, len(endpoint.requests)) == (failures[1], Code.MODEL_ERROR, 1)
    pauses = [await collect(network.stream("do refund:1", request_id="b")) for _ in range(2)]
    assert (pauses[0], [each.type for each in pauses[0]]) == (pauses[1], ["approval", "final"])
    finals = [await network.decide(Decision(pauses[0][0].id), request_id="c") for _ in range(2)]
    assert (finals[0], ledger.lines) == (finals[1], ["refund 1"])


async def test_a_request_that_was_refused_runs_when_retried(shop, store_url, ledger):
    network = await shop(store_url, "overlap = reject")
    first = await network.start("do slow:1", session_id="s")
    await ledger.reached("began 1")
    assert (await collect(network.stream("two", session_id="s", request_id="r")))[-1].code is Code.BUSY
    ledger.release()
    await collect(network.rejoin(first))
    assert (await network.chat("two", session_id="s", request_id="r")).text == "heard two"


async def test_a_turn_with_a_request_id_outlives_its_client(serve, store_url, ledger):
    _, client = await serve(store_url)
    turn = asyncio.create_task(client.chat("main", "do slow:1", session_id="s", request_id="r"))
    await ledger.reached("began 1")
    turn.cancel()
    await asyncio.sleep(0.1)
    ledger.release()
    final = await client.chat("main", "do slow:1", session_id="s", request_id="r")
    assert (final.text, ledger.lines) == ("done: slow output", ["began 1", "ended 1"])
    assert asked(await client.session("s")) == ["do slow:1"]


async def test_rejoining_from_another_server_and_after_a_restart(shop, serve, durable_store_url, ledger):
    network, (_, other) = await shop(durable_store_url), await serve(durable_store_url)
    id, events = await network.start("do slow:1", trace=True), []
    async for event in other.rejoin(id):
        events.append(event)
        if event.type == "tool_call":
            ledger.release()
    assert [each.cursor for each in events] == list(range(1, len(events) + 1))
    assert "".join(each.text for each in events if each.type == "token") == events[-1].text
    await network.aclose()
    restarted = await shop(durable_store_url)
    assert await collect(restarted.rejoin(id, events[1].cursor)) == events[2:]
    for cursor in (events[-1].cursor, 10**12):
        assert await collect(restarted.rejoin(id, cursor)) == events[-1:]
    assert [each.code for each in await collect(other.rejoin(id, -1))] == [Code.INVALID_REQUEST]


async def test_a_detached_turn_that_a_shutdown_stops_says_so(shop, ledger):
    network = await shop()
    id = await network.start("do slow:1", session_id="s")
    await ledger.reached("began 1")
    await network.aclose()
    (error,) = await collect((await shop()).rejoin(id))
    assert (error.code, error.message) == (Code.UNAVAILABLE, "the server is shutting down")
