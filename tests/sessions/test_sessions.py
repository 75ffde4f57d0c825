import asyncio
import json
import random
import sqlite3
from contextlib import aclosing, closing

import pytest
from counter import asked, clerk, collect, until

from neuro_net import TurnError
from neuro_net.context import Caller
from neuro_net.errors import Code
from neuro_net.events import Decision, Turn
from neuro_net.service.sessions.histories import apply, delta
from neuro_net.stores import Key, Put, open_store


async def code_of(call):
    with pytest.raises(TurnError) as raised:
        await call
    return raised.value.code


async def test_a_session_keeps_history_and_variables(shop, store_url, endpoint):
    network = await shop(store_url)
    first = await network.chat("do remember:7", session_id="s")
    second = await network.chat("do remember:8", session_id="s")
    assert (first.session_id, first.chat_context, second.variables) == ("s", {}, {"orders": ["7", "8"]})
    assert "do remember:7" in json.dumps(endpoint.requests[-1].messages)
    session = await network.session("s")
    assert asked(session) == ["do remember:7", "do remember:8"]
    assert (session.network, session.status, session.variables) == ("main", "idle", second.variables)


async def test_servers_take_turns_on_one_session(shop, durable_store_url):
    networks = [await shop(durable_store_url), await shop(durable_store_url)]
    for number in range(6):
        await networks[number % 2].chat(f"do remember:{number}", session_id="s")
    session = await (await shop(durable_store_url)).session("s")
    assert asked(session) == [f"do remember:{number}" for number in range(6)]
    assert session.variables == {"orders": list("012345")}


async def test_a_stateless_turn_and_a_listing_store_nothing(shop, project):
    network = await shop()
    assert (await network.chat("hello")).session_id is None
    assert (await network.sessions()).sessions == ()
    assert not (project.root / ".neuro-net").exists()


async def test_a_failed_turn_leaves_the_session_as_it_was(shop, store_url):
    network = await shop(store_url)
    assert await code_of(network.chat("fail", session_id="s")) is Code.MODEL_ERROR
    assert (await network.sessions()).sessions == ()
    await network.chat("one", session_id="s")
    assert await code_of(network.chat("fail", session_id="s")) is Code.MODEL_ERROR
    session = await network.session("s")
    assert (asked(session), session.status) == (["one"], "idle")


async def test_cancelling_during_a_tool_leaves_the_session_usable(shop, store_url, ledger, endpoint):
    network = await shop(store_url)
    await network.chat("one", session_id="s")
    turn = asyncio.create_task(network.chat("do slow:1", session_id="s"))
    await ledger.reached("began 1")
    turn.cancel()
    events = await collect(network.stream("hello", session_id="s", trace=True))
    assert (events[-1].text, ledger.lines) == ("heard hello", ["began 1", "ended 1"])
    assert "slow" not in json.dumps(endpoint.requests[-1].messages) + repr(events)


async def test_pages_deletion_and_expiry(shop, store_url):
    network = await shop(store_url)
    for id in "abcde":
        await network.chat("hello", session_id=id)
    first = await network.sessions(limit=3)
    second = await network.sessions(limit=3, after=first.next)
    assert ([each.id for each in first.sessions + second.sessions], second.next) == (list("edcba"), None)
    await network.delete_session("c")
    assert await code_of(network.session("c")) is await code_of(network.delete_session("c")) is Code.NOT_FOUND
    await network.chat("again", session_id="c")
    assert asked(await network.session("c")) == ["again"]
    assert (await network.expire_sessions(3600), await network.expire_sessions(0)) == (0, 5)
    assert (await network.sessions()).sessions == ()


async def test_deletion_takes_approvals_requests_and_the_running_turn(shop, store_url, ledger):
    network = await shop(store_url)
    paused = await network.chat("do refund:1", session_id="a", request_id="r")
    await network.delete_session("a")
    assert await code_of(network.decide(Decision(paused.approvals[0].id))) is Code.NOT_FOUND
    assert (await collect(network.rejoin("r")))[-1].code is Code.NOT_FOUND
    turn = asyncio.create_task(network.chat("do slow:1", session_id="b"))
    await ledger.reached("began 1")
    assert await network.expire_sessions(0) == 0
    await network.delete_session("b")
    assert await code_of(turn) is Code.CANCELLED
    assert (await network.sessions()).sessions == ()


async def test_expiry_takes_the_record_of_a_failed_turn_too(shop, endpoint):
    network = await shop("memory://")
    await network.chat("hello", session_id="s")
    endpoint.script = []
    assert await code_of(network.chat("hello", session_id="s", request_id="r")) is Code.MODEL_ERROR
    assert await network.expire_sessions(0) == 1
    assert (await collect(network.rejoin("r")))[-1].code is Code.NOT_FOUND


async def test_session_days_removes_idle_sessions(shop, store_url):
    network = await shop(store_url, session_days=0.5 / 86400)
    paused = await network.chat("do refund:1", session_id="s")

    async def is_gone():
        return not (await network.sessions()).sessions

    await until(is_gone)
    assert await code_of(network.decide(Decision(paused.approvals[0].id))) is Code.NOT_FOUND
    assert (await network.chat("wait 0.6", session_id="s")).rejected == ()


async def test_nothing_crosses_between_callers(serve, store_url, ledger):
    service = (await serve(store_url))[0].service
    kim = Caller(subject="kim")
    turn = Turn("main", "do refund:1", session_id="s", request_id="r")
    approval = (await collect(service.stream(turn, kim)))[-1].approvals[0]
    for other in (Caller(subject="lee"), Caller(tenant="other", subject="kim")):
        assert await code_of(service.session("s", other)) is Code.NOT_FOUND
        assert await code_of(service.delete_session("s", other)) is Code.NOT_FOUND
        assert await service.expire_sessions(0, other) == 0
        for events in (
            service.rejoin("r", 0, other),
            service.stream(Turn(decisions=[Decision(approval.id)]), other),
        ):
            assert [each.code for each in await collect(events)] == [Code.NOT_FOUND]
        await collect(service.stream(Turn("main", "mine", session_id="s", request_id="r"), other))
        assert asked(await service.session("s", other)) == ["mine"]
    assert ((await service.session("s", kim)).approvals, ledger.lines) == ((approval,), [])


async def test_a_chat_context_only_seeds_a_new_session(shop):
    network = await shop("memory://")
    context = (await network.chat("one")).chat_context
    await network.chat("two", session_id="s", chat_context=context)
    assert asked(await network.session("s")) == ["one", "two"]
    assert await code_of(network.chat("three", session_id="s", chat_context=context)) is Code.INVALID_REQUEST


async def test_a_session_stays_with_its_network(project, serve):
    project.write({"registries/other.hocon": (project.registries / "main.hocon").read_text()})
    _, client = await serve("memory://")
    await client.chat("main", "one", session_id="s")
    assert await code_of(client.chat("other", "two", session_id="s")) is Code.INVALID_REQUEST
    assert (await client.chat("", "two", session_id="s")).text == "heard two"
    assert await code_of(client.chat("", "two", session_id="new")) is Code.NOT_FOUND


@pytest.mark.parametrize(
    "options",
    [
        {"session_id": ""},
        {"session_id": "a\nb"},
        {"session_id": "x" * 201},
        {"request_id": ""},
        {"overlap": "wait"},
        {"decisions": [Decision("a")]},
    ],
)
async def test_bad_requests_are_refused(serve, options):
    _, client = await serve("memory://")
    assert await code_of(client.chat("main", "hello", **options)) is Code.INVALID_REQUEST


async def test_without_save_messages_no_history_is_stored(shop, project, ledger):
    network = await shop(more="save_messages = false")
    first = await network.chat("do remember:plum", session_id="s")
    paused = await network.chat("do refund:1", session_id="s", chat_context=first.chat_context)
    final = await network.decide(Decision(paused.approvals[0].id), session_id="s")
    said = [each["text"] for each in final.chat_context["messages"] if each["role"] == "user"]
    assert (said, final.variables) == (["do remember:plum", "do refund:1"], {"orders": ["plum"]})
    assert (await network.session("s")).messages == ()
    assert not any(b"plum" in file.read_bytes() for file in (project.root / ".neuro-net").iterdir())


async def test_a_title_is_made_once_and_only_on_request(shop, endpoint):
    endpoint.script = lambda request: '"A Greeting."\n' if "title" in request.system else clerk(request)
    await (await shop("memory://")).chat("hello", session_id="s")
    network = await shop("memory://", "auto_title = true")
    await network.chat("hello", session_id="s")

    async def title():
        return (await network.session("s")).title

    assert await until(title) == "A Greeting"
    await network.chat("again", session_id="s")
    await network.aclose()
    assert len(endpoint.requests) == 4


async def test_a_title_does_not_go_round_a_guard_on_model_calls(shop, endpoint):
    guard = "middleware = [{ class = langchain.agents.middleware.ModelRetryMiddleware }]"
    network = await shop("memory://", f"auto_title = true\n{guard}")
    await network.chat("my  secret", session_id="s")

    async def title():
        return (await network.session("s")).title

    assert (await until(title), len(endpoint.requests)) == ("my secret", 1)


@pytest.mark.parametrize("limit", [None, 4])
async def test_stored_bytes_grow_linearly(shop, project, limit):
    more = f"kept = {limit}" if limit else ""
    network, sizes = await shop(more=more), []
    for number in range(120):
        await network.chat(f"message {number:04} " * 5, session_id="s")
        if number % 60 == 59:
            with closing(sqlite3.connect(project.root / ".neuro-net/store.db")) as database:
                sizes.append(sum(map(len, database.iterdump())))
    assert sizes[1] < 2.1 * sizes[0]
    messages = (await (await shop(more=more)).session("s")).messages
    assert messages == (await network.session("s")).messages
    assert len(messages) == (5 if limit else 240)


def test_a_delta_rebuilds_any_history_and_repeats_no_message():
    chance = random.Random(5)
    for _ in range(500):
        old = [{"role": "user", "text": chance.choice("abcdef") * 9} for _ in range(chance.randrange(8))]
        new = [each for each in old if chance.random() < 0.8]
        for _ in range(chance.randrange(3)):
            new.insert(chance.randrange(len(new) + 1), {"role": "assistant", "text": "é\ud83d"})
        if chance.random() < 0.2:
            chance.shuffle(new)
        entry = delta(old, new)
        apply(old, entry)
        assert old == new
        assert b"user" not in entry


async def test_a_damaged_session_stops_nothing(shop, durable_store_url, project, caplog):
    network = await shop(durable_store_url)
    for id in "abc":
        await network.chat("hello", session_id=id)
    async with aclosing(open_store(durable_store_url, project.root)) as store:
        await store.write(Put(Key("default", "session", "anonymous\nb"), b"\xff{", owner="anonymous"))
    assert [each.id for each in (await network.sessions()).sessions] == ["c", "a"]
    assert await code_of(network.session("b")) is Code.NOT_FOUND
    assert await code_of(network.chat("hello", session_id="b")) is Code.NOT_FOUND
    assert "'b' of tenant 'default' is damaged" in caplog.text
    assert await network.expire_sessions(0) == 3


async def test_a_store_that_goes_away_gives_an_error_and_comes_back(shop, store_server, ledger):
    network = await shop(store_server.new_url())
    await network.chat("one", session_id="s")
    turn = asyncio.create_task(network.chat("do slow:1", session_id="s"))
    await ledger.reached("began 1")
    store_server.kill()
    ledger.release()
    assert await code_of(turn) is await code_of(network.chat("lost", session_id="s")) is Code.UNAVAILABLE
    assert (await network.chat("stateless")).text == "heard stateless"
    store_server.start()
    assert (await network.session("s")).status == "interrupted"
    await network.chat("two", session_id="s")
    store_server.drop_connections()
    await network.chat("three", session_id="s")
    assert asked(await network.session("s")) == ["one", "two", "three"]
