"""A call over the mesh behaves as a local one does."""

import asyncio
from contextlib import aclosing

import pytest
from mesh_kit import Nats, events_of, network, until
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from neuro_net import Client, TurnError
from neuro_net.chatting import final_of
from neuro_net.context import Caller
from neuro_net.events import Decision, Turn, Usage
from neuro_net.runtime.mesh.contract import Handback
from neuro_net.runtime.mesh.visiting import Visit
from neuro_net.testing import Call
from neuro_net.testing.script import TOTAL_TOKENS
from neuro_net.transports.nats import wire

RELAY = "allow.from_downstream.messages = true"
REDACT = "middleware = [{ class = neuro_net.middleware.RedactionMiddleware, args { types = [email] } }]"


def budget(limit):
    return f"middleware = [{{ class = neuro_net.middleware.BudgetMiddleware, args {{ {limit} }} }}]"


def shape(events):
    return [(each.type, each.origin[:1] + each.origin[2:], getattr(each, "role", None)) for each in events]


async def test_events_and_usage_are_those_of_a_local_call(serve):
    await serve(stock=network("note"))
    local = network("mesh:x.y", agent=RELAY).replace("mesh:x.y", "/near")
    front = await serve(desk=network("mesh:shop.stock", agent=RELAY), home=local, near=network("note"))
    far, near = [
        [e for e in await events_of(front.client, name, trace=True, activity=True) if e.type != "token"]
        for name in ("desk", "home")
    ]
    assert shape(far) == shape(near)
    assert far[-1].usage.total_tokens == near[-1].usage.total_tokens == 4 * TOTAL_TOKENS
    assert far[-1].usage.models == near[-1].usage.models
    assert far[-1].usage.agents["mesh:shop.stock/agent"].model_calls == 2


@pytest.mark.parametrize(("agent", "told"), [("", False), (RELAY, True)])
async def test_events_cross_by_the_rule_and_pass_the_callers_guards(serve, agent, told):
    await serve(stock=network("note"))
    front = await serve(desk=network("mesh:shop.stock", agent=f"{agent}\n{REDACT}"))
    events = await events_of(front.client, "desk", trace=True)
    assert any("writing to" in each.text for each in events if each.type == "progress") == told
    assert "kim@example.org" not in repr(events)


async def test_a_guard_that_cannot_filter_has_the_peers_trace_withheld(serve):
    await serve(stock=network("note"))
    guard = """middleware = [{ class = langchain.agents.middleware.PIIMiddleware
                               args { pii_type = email, apply_to_tool_results = true } }]"""
    front = await serve(desk=network("mesh:shop.stock", agent=f"{RELAY}\n{guard}"))
    events = await events_of(front.client, "desk", trace=True)
    said = {each.text for each in events if each.type == "message" and each.origin[2:]}
    assert said - {""} == {"[withheld]"}
    assert events[-1].variables == {}


async def test_sly_data_crosses_by_the_rules(serve, ran):
    await serve(stock=network("note", agent="allow.to_upstream.sly_data = true"))
    rules = "allow { to_downstream.sly_data = [card], from_downstream.sly_data = [receipt], "
    front = await serve(desk=network("mesh:shop.stock", agent=rules + "to_upstream.sly_data = true }"))
    final = await front.client.chat("desk", "go", sly_data={"card": 2**53 + 1, "pin": 1})
    assert ran()[0][1] == {"card": 2**53 + 1}
    assert final.sly_data == {"card": 2**53 + 1, "pin": 1, "receipt": "R-1"}


async def test_public_variables_follow_both_ways(serve, ran):
    await serve(stock=network("note"))
    front = await serve(desk=network("prepare", "mesh:shop.stock"))
    final = await front.client.chat("desk", "go")
    assert ran()[0][0] == {"guest": "Kim", "stale": True}
    assert final.variables == {"guest": "Kim", "price": 12}


@pytest.mark.parametrize(("limit", "calls"), [("max_model_calls = 2", 2), ("max_tokens = 20", 2)])
async def test_the_callers_budget_binds_the_peer(serve, endpoint, limit, calls):
    await serve(stock=network("charge"))
    front = await serve(desk=network("mesh:shop.stock", agent=budget(limit)))
    assert (await events_of(front.client, "desk"))[-1].code == "budget_exceeded"
    assert len(endpoint.requests) == calls


async def test_a_peers_failure_is_a_result_and_its_usage_counts(serve):
    await serve(stock=network("linger", agent="max_execution_seconds = 0.5"))
    final = await (await serve(desk=network("mesh:shop.stock"))).client.chat("desk", "go")
    assert "shop.stock failed" in final.text
    assert "max_execution_seconds" in final.text
    assert final.usage.model_calls == 3


async def test_a_cycle_ends_at_the_depth_limit(serve, endpoint):
    await serve(stock=network("mesh:shop.desk"), max_depth=8)
    front = await serve(desk=network("mesh:shop.stock"), max_depth=8)
    error = (await events_of(front.client, "desk"))[-1]
    assert (error.code, "--max-depth" in error.message) == ("limit_exceeded", True)
    assert len(endpoint.requests) == 4


@pytest.mark.parametrize("how", ["hang up", "deadline", "agent's time"])
async def test_the_peer_stops_when_the_caller_does(serve, ran, how):
    await serve(stock=network("linger"))
    limit = "max_execution_seconds = 3" if how == "agent's time" else ""
    front = await serve(desk=network("mesh:shop.stock", agent=limit))
    turn = asyncio.create_task(events_of(front.client, "desk", timeout=2 if how == "deadline" else None))
    await until(lambda: "began" in ran())
    if how == "hang up":
        turn.cancel()
    elif how == "deadline":
        assert (await turn)[-1].code == "timeout"
    else:
        assert "error" in (await turn)[-1].text
    await until(lambda: "stopped" in ran())


async def test_large_messages_cross_up_to_the_limit(serve):
    echo = "allow { to_upstream.sly_data = true, to_downstream.sly_data = true }"
    await serve(stock=network(agent=echo), max_message_bytes=8 * 2**20)
    rules = "allow { to_downstream.sly_data = true, to_upstream.sly_data = [copy] }"
    front = await serve(
        desk=network("mesh:shop.stock", agent=rules + "\nallow.from_downstream.sly_data { big = copy }")
    )
    big = "".join(map(str, range(1_000_000)))
    assert (await front.client.chat("desk", "go", sly_data={"big": big})).sly_data == {"copy": big}
    assert "--max-message-bytes" in (await front.client.chat("desk", "go", sly_data={"big": big * 2})).text


async def test_an_offer_and_a_cover_have_limits_of_their_own(serve):
    await serve(stock=network(agent=f"description = {'x' * 2**18}"), till=network())
    front = await serve(desk=network("mesh:shop.stock"), other=network("mesh:shop.till"))
    assert "the limit of a description with its parameters" in (await events_of(front.client, "desk"))[0].text
    laden = Caller(claims={"groups": "x" * 2**17})
    final = await final_of(front.service.stream(Turn("other", "go"), laden))
    assert "the limit of a caller's credential, claims and headers" in final.text


async def test_a_peers_turn_continues_the_callers_trace(serve, monkeypatch):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    await serve(stock=network())
    await (await serve(desk=network("mesh:shop.stock"))).client.chat("desk", "go")
    spans = {each.name: each for each in exporter.get_finished_spans()}
    assert spans["invoke_workflow stock"].parent.span_id == spans["execute_tool shop__stock"].context.span_id


async def test_a_peers_odd_numbers_lift_no_budget_and_spoil_no_answer(serve, endpoint, monkeypatch):
    budget = "middleware = [{ class = neuro_net.middleware.BudgetMiddleware, args.max_model_calls = 1 }]"
    await serve(stock=network("charge", top=budget), till=network())
    front = await serve(desk=network("mesh:shop.stock"), other=network("mesh:shop.till"))
    with monkeypatch.context() as patch:
        dumps = wire.dumps
        patch.setattr(
            wire, "dumps", lambda value: dumps(value).replace(b'"model_calls":999', b'"model_calls":NaN')
        )
        assert (await events_of(front.client, "desk"))[-1].code == "budget_exceeded"
    monkeypatch.setattr(Visit, "handback", lambda *_: Handback(Usage(total_tokens=10**30)))
    assert (await front.client.chat("other", "go")).text == "[[]]"


async def test_a_nats_with_a_small_payload_limit_works(serve):
    with Nats("max_payload: 2048") as small:
        server = await serve(stock=network(agent="allow.to_upstream.sly_data = true"), nats=small.url)
        async with Client(small.url) as client:
            data = {"big": "x" * 100_000}
            assert (await client.chat("shop.stock", "go", sly_data=data)).sly_data == data
        await server.stop()


async def test_what_waits_for_a_slow_reader_is_bounded(serve, nats, ran):
    await serve(stock=network("flood"), max_buffered_events=200)
    async with Client(nats.url) as client, aclosing(client.stream("shop.stock", "go")) as events:
        await anext(events)
        await asyncio.sleep(1)
        *_, last = [event async for event in events]
    assert last.code == "overloaded"
    assert len(ran()) < 1000


@pytest.fixture
def pair(serve, project):
    """Starts a desk and its peer, on stores that last."""

    async def start(name):
        text = network("mesh:shop.stock") if name == "desk" else network("charge", gated=["charge"])
        return await serve(**{name: text}, store=f"sqlite:///{project.root}/{name}.db")

    return start


@pytest.mark.parametrize(
    ("answer", "text"),
    [({}, "charged 5"), ({"args": {"amount": 7}}, "charged 7"), ({"approve": False}, "rejected")],
)
async def test_an_approval_crosses_and_outlives_both_servers(pair, ran, answer, text):
    back, front = await pair("stock"), await pair("desk")
    (approval,) = (await front.client.chat("desk", "go")).approvals
    assert (approval.tool, approval.origin) == ("charge", ("agent", "shop__stock", "agent", "charge"))
    await back.stop()
    await front.stop()
    back, front = await pair("stock"), await pair("desk")
    final = await front.client.decide(Decision(approval.id, **answer))
    assert text in final.text
    assert len(ran()) == answer.get("approve", True)
    assert final.usage.model_calls == 4
    assert not (await back.client.sessions()).sessions
    with pytest.raises(TurnError, match="no approval"):
        await front.client.decide(Decision(approval.id))


async def test_an_answer_that_the_peer_did_not_take_is_asked_for_again(pair, ran):
    back, front = await pair("stock"), await pair("desk")
    (approval,) = (await front.client.chat("desk", "go")).approvals
    (approval,) = (await front.client.decide(Decision(approval.id, args={"amount": "lots"}))).approvals
    await back.stop()
    await front.stop()
    front = await pair("desk")
    (approval,) = (await front.client.decide(Decision(approval.id))).approvals
    await pair("stock")
    assert (await front.client.decide(Decision(approval.id))).text == "[[charged 5]]"
    assert ran() == ["charge 5"]


async def test_several_approvals_are_answered_one_at_a_time(pair, endpoint, ran):
    await pair("stock")
    front = await pair("desk")
    charges = [Call("charge", {"amount": 1}), Call("charge", {"amount": 2})]
    endpoint.script = [Call("shop__stock", {"inquiry": "go"}), charges, "both", "done"]
    first, second = sorted((await front.client.chat("desk", "go")).approvals, key=lambda a: a.args["amount"])
    assert [each.id for each in (await front.client.decide(Decision(second.id))).approvals] == [first.id]
    assert (await front.client.decide(Decision(first.id))).text == "done"
    assert ran() == ["charge 2", "charge 1"]
