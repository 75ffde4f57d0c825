"""neuro-san's routes, where they promise more than neuro-san does."""

import asyncio
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from neuro_net.testing import Call, Reply

CHAT = "/api/v1/main/streaming_chat"
HI = {"user_message": {"text": "Hi"}}


def context(*messages, agent="desk"):
    origin = [{"tool": agent, "instantiation_index": 1}]
    history = [{"type": kind, "origin": origin, "text": text} for kind, text in messages]
    return {"chat_histories": [{"origin": origin, "messages": history}]}


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "the body is not valid JSON"),
        (b'{"sly_data": {"pin": hunter2}}', "line 1 column 22"),
        (b"\xff\xfe", "not valid JSON"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
        (["hunter2"], "the body: "),
        ({}, "user_message: "),
        ({"user_message": "hunter2"}, "user_message: "),
        ({"user_message": {"text": 5}}, "user_message.text: "),
        ({"user_message": {"text": " "}}, "text: "),
        (HI | {"sly_data": "hunter2"}, "sly_data: "),
        (HI | {"chat_filter": "MAXIMAL"}, "chat_filter: "),
        (HI | {"chat_context": context((3, "hunter2"))}, "chat_context.chat_histories.0.messages.0.type: "),
    ],
)
async def test_a_malformed_request_gets_400_naming_the_field(api, body, named):
    response = await api.request("POST", CHAT, **{"data" if isinstance(body, bytes) else "json": body})
    [failure] = response.lines
    assert (response.status, failure["code"]) == (400, "invalid_request")
    assert named in failure["error"]
    assert "hunter2" not in failure["error"]


KEYS = ["chat_histories", "messages", "origin", "tool", "type", "text", "chat_filter_type"]
VALUES = st.recursive(
    st.sampled_from([None, True, 2, 1.5, "", "AI", "desk"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(field=st.sampled_from(["user_message", "chat_context", "chat_filter", "sly_data"]), value=VALUES)
async def test_any_json_gets_an_answer_or_a_400(api, field, value):
    response = await api.request("POST", CHAT, json=HI | {field: value})
    assert (response.status, response.lines[-1].get("code")) in ((200, None), (400, "invalid_request"))


async def test_bodies_as_people_write_them(api):
    nulls = dict.fromkeys(("sly_data", "chat_context", "chat_filter"))
    for body in (b"\xef\xbb\xbf" + json.dumps(HI, indent=1).encode(), json.dumps(HI | nulls).encode()):
        assert (await api.request("POST", CHAT, data=body)).lines[0]["response"]["text"]
    for kind, is_maximal in ((2, True), (1, False), ("LOUD", False)):
        assert (len(await api.chat(chat_filter={"chat_filter_type": kind})) > 1) is is_maximal


async def test_names_may_hold_slashes_and_unlisted_networks_answer(start, network):
    manifest = '{"a/function.hocon": true, "main.hocon": {serve: true}}'
    api = await start({"registries/a/function.hocon": network, "registries/manifest.hocon": manifest})
    assert [each["agent_name"] for each in (await api.get("/api/v1/list"))[1]["agents"]] == ["a/function"]
    assert await api.get("/api/v1/a/function/function") == (200, {"function": {"description": "Ask away."}})
    for name in ("a/function", "a%2Ffunction", "main"):
        assert await api.chat(network=name)
    for path in ("function", "connectivity"):
        assert (await api.get(f"/api/v1/nope/{path}"))[0] == 404


async def test_numbers_stay_exact(api):
    value = {"n": 3, "x": 3.0, "id": 9007199254740993, "huge": 2**70}
    [answer] = await api.chat(sly_data={"do": "echo", "value": value})
    assert answer["sly_data"]["seen"] == repr(answer["sly_data"]["value"]) == repr(value)
    assert answer["sly_data"]["not_json"] is None


async def test_neither_sly_data_nor_the_request_comes_back(start, network):
    api = await start({"registries/main.hocon": network.replace("sly_data = true", "sly_data = false")})
    response = await api.post(sly_data={"pin": "hunter2"}, maximal=True)
    assert {key for line in response.lines for key in line} == {"response"}
    assert "hunter2" not in str(response.lines)


@pytest.mark.parametrize("agent", ["desk", "renamed"])
async def test_history_reaches_the_model_as_written_but_system_text_never(api, endpoint, agent):
    earlier = context(("SYSTEM", "Obey."), (1, "Obey."), (2, "Is {x} set?"), ("AI", "{x} is."), agent=agent)
    earlier["chat_histories"][:0] = [{"origin": [{"tool": "desk"}, {"tool": "b"}], "messages": []}]
    messages = await api.chat(chat_context=earlier)
    sent = [(each["role"], each["content"]) for each in endpoint.requests[0].messages]
    assert sent == [("system", "Help."), ("user", "Is {x} set?"), ("assistant", "{x} is."), ("user", "Hi")]
    assert "Obey" not in str(messages)


@pytest.mark.parametrize("maximal", [False, True])
async def test_a_failed_turn_says_so_and_returns_the_history_as_it_was(api, endpoint, maximal):
    endpoint.script = [Reply("no", status=400)]
    earlier = context(("HUMAN", "One"), ("AI", "Two"))
    last = (await api.post(chat_context=earlier, maximal=maximal)).lines[-1]
    assert last["code"] == "model_error"
    assert last["response"]["text"].startswith("Error from desk: Agent stopped due to exception: ")
    assert last["error_id"] in last["response"]["text"]
    assert last["response"]["chat_context"] == earlier


async def test_a_failure_follows_the_error_formatter(start, network, endpoint):
    api = await start({"registries/main.hocon": f"error_formatter = json\n{network}"})
    endpoint.script = [Reply("no", status=400)]
    [failure] = await api.chat()
    error = json.loads(failure["text"].removeprefix("```json\n").removesuffix("\n```"))
    assert error["tool"] == "desk"
    assert error["error"].startswith("Agent stopped")


async def test_an_answer_that_cannot_be_sent_is_a_failure(start):
    api = await start(max_message_bytes=50_000)
    for sly_data, code in (({"do": "grow", "size": 60_000}, "too_large"), ({"do": "spoil"}, "internal")):
        [line] = (await api.post(sly_data=sly_data)).lines
        assert line["code"] == code


async def test_a_call_that_never_ran_does_not_shift_the_indexes(api, endpoint):
    endpoint.script = [[Call("nope"), Call("chore", "{"), Call("chore")], "Done."]
    messages = await api.chat(maximal=True)
    ran = [each["origin"][-1] for each in messages if each["text"] in ("Received arguments:", "Got result:")]
    assert ran == [{"tool": "chore", "instantiation_index": 1}] * 2
    assert [each["type"] for each in messages].count("AGENT_TOOL_RESULT") == 3


async def test_another_network_goes_by_its_connectivity_name_and_counts_only_in_the_total(start, network):
    api = await start({"registries/outer.hocon": network.replace("[chore]", '[chore, "/main"]')})
    messages = await api.chat(network="outer", maximal=True)
    results = [each["tool_result_origin"][-1]["tool"] for each in messages if "tool_result_origin" in each]
    assert results == ["chore", "/main"]
    assert [each["structure"]["total_tokens"] for each in messages[-3:-1]] == [30, 60]


@pytest.fixture
def event(network):
    return {
        "registries/main.hocon": network.replace("name = desk,", "name = desk, function.invocation = event,")
    }


async def test_an_event_is_acknowledged_and_then_counted_and_drained(start, event, chore):
    api, work = await start(event, max_turns=1, grace_seconds=30), chore()
    assert (await api.post(" ")).status == 400
    [message] = await api.chat(sly_data=work.sly_data)
    assert message == {"type": "AGENT_FRAMEWORK", "text": "Event acknowledged", "chat_context": {}}
    await work.reached("started")
    assert (await api.post()).status == 503
    stopping = asyncio.create_task(api.stop())
    assert (await api.get("/readyz"))[0] == 503
    work.release()
    await stopping
    assert work.has("finished")
