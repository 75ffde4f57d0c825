"""How a pause is kept and claimed. What can pause, and where, is tested with the runtime."""

import asyncio
import json

import pytest
from counter import asked, clerk, collect

from neuro_net import SyncClient, TurnError
from neuro_net.errors import Code
from neuro_net.events import Decision, Final
from neuro_net.testing import Reply


async def test_a_stateless_turn_that_pauses_gets_a_session(serve, store_url, ledger):
    _, client = await serve(store_url)
    context = (await client.chat("main", "one")).chat_context
    *_, approval, paused = await collect(client.stream("main", "do refund:1", chat_context=context))
    assert (approval.type, approval.tool, approval.args) == ("approval", "refund", {"order": "1"})
    session = await client.session(paused.session_id)
    assert (session.status, session.approvals, paused.approvals) == ("waiting", (approval,), (approval,))
    final = await client.decide(Decision(approval.id, args={"order": "2"}))
    assert (final.approvals, final.session_id, ledger.lines) == ((), session.id, ["refund 2"])
    session = await client.session(session.id)
    assert (session.status, asked(session)) == ("idle", ["one", "do refund:1"])
    assert final.chat_context["messages"] == list(session.messages)


async def test_answering_twice_from_two_servers_runs_the_tool_once(shop, durable_store_url, ledger):
    networks = [await shop(durable_store_url, "overlap = replace") for _ in range(2)]
    decision = Decision((await networks[0].chat("do refund:1")).approvals[0].id)
    ends = await asyncio.gather(*(each.decide(decision) for each in networks * 3), return_exceptions=True)
    assert (
        sorted("done" if isinstance(each, Final) else each.code for each in ends)
        == ["done"] + ["not_found"] * 5
    )
    assert ledger.lines == ["refund 1"]


async def test_two_approvals_answered_apart_at_the_same_moment(shop, store_url, ledger):
    network = await shop(store_url)
    paused = await network.chat("do refund:1 refund:2")
    ends = await asyncio.gather(*(network.decide(Decision(each.id)) for each in paused.approvals))
    assert sorted(len(each.approvals) for each in ends) == [0, 1]
    assert sorted(ledger.lines) == ["refund 1", "refund 2"]


async def test_a_decision_that_does_not_fit_leaves_the_pause(shop, store_url, ledger):
    network = await shop(store_url)
    id = (await network.chat("do refund:1", session_id="s")).approvals[0].id
    before = await network.session("s")
    for decisions, options, code in (
        ([Decision(id, args={"order": 5})], {}, Code.INVALID_REQUEST),
        ([Decision(id, approve="no")], {}, Code.INVALID_REQUEST),
        ([Decision(id), Decision(id, approve=False)], {}, Code.INVALID_REQUEST),
        ([Decision(id), Decision("unknown")], {}, Code.NOT_FOUND),
        ([Decision(id)], {"session_id": "another"}, Code.NOT_FOUND),
    ):
        with pytest.raises(TurnError) as raised:
            await network.decide(*decisions, **options)
        assert raised.value.code is code
    after = await network.session("s")
    assert (after.status, after.approvals, after.messages) == ("waiting", before.approvals, before.messages)
    await network.decide(Decision(id))
    assert ledger.lines == ["refund 1"]


async def test_a_new_message_rejects_what_is_pending(shop, store_url, ledger, endpoint):
    network = await shop(store_url)
    id = (await network.chat("do refund:1", session_id="s")).approvals[0].id
    endpoint.script = ["fine"]
    progress, *_, final = await collect(network.stream("never mind", session_id="s"))
    assert (progress.structure, final.rejected, final.text) == ({"rejected": [id]}, (id,), "fine")
    assert "rejected and did not run" in json.dumps(endpoint.requests[-1].messages)
    with pytest.raises(TurnError, match="no approval"):
        await network.decide(Decision(id))
    assert ledger.lines == []


async def test_a_resumed_turn_that_fails_is_honest_about_the_call(shop, store_url, ledger, endpoint):
    network = await shop(store_url)
    decision = Decision((await network.chat("do refund:1", session_id="s")).approvals[0].id)
    endpoint.script = [Reply("no", status=400), "fine"]
    for code in (Code.MODEL_ERROR, Code.NOT_FOUND):
        with pytest.raises(TurnError) as raised:
            await network.decide(decision)
        assert raised.value.code is code
    assert (await network.session("s")).status == "interrupted"
    await network.chat("and?", session_id="s")
    assert "approved refund, which may have run" in json.dumps(endpoint.requests[-1].messages)
    assert (ledger.lines, (await network.session("s")).status) == (["refund 1"], "idle")


async def test_sly_data_and_variables_are_never_stored_in_clear(shop, project, ledger):
    network = await shop()
    await network.chat("do remember:1", session_id="s")
    paused = await network.chat("do refund:1", session_id="s", sly_data={"card": "4111-plum"}, request_id="r")
    stored = b"".join(file.read_bytes() for file in (project.root / ".neuro-net").iterdir())
    assert b"do refund:1" in stored
    assert b"4111-plum" not in stored
    assert b"private-value" not in stored
    await (await shop()).decide(Decision(paused.approvals[0].id))
    assert ledger.lines == ["refund 1 4111-plum"]


async def test_another_key_cannot_resume_a_pause_and_does_not_lose_it(shop, ledger):
    network = await shop(secret_key="first")
    decision = Decision((await network.chat("do refund:1")).approvals[0].id)
    with pytest.raises(TurnError, match="another key"):
        await (await shop(secret_key="second")).decide(decision)
    await (await shop(secret_key="second,first")).decide(decision)
    assert ledger.lines == ["refund 1"]


async def test_the_sync_client_has_it_all(serve, endpoint):
    server = (await serve("memory://"))[0]
    endpoint.script = clerk

    def use():
        with SyncClient(server.grpc_address, api_key=server.api_key) as client:
            *_, paused = client.rejoin(client.start("main", "do refund:1", session_id="s"))
            assert client.decide(Decision(paused.approvals[0].id)).text == "done: refunded"
            assert client.sessions().sessions[0].id == client.session("s").id == "s"
            client.delete_session("s")
            return client.expire_sessions(0)

    assert await asyncio.to_thread(use) == 0
