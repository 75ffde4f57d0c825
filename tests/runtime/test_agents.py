import asyncio
import json

import pytest

from neuro_net import TurnError
from neuro_net.errors import Code
from neuro_net.testing import Call, Reply

SOLO = 'agents = [{ name = desk, instructions = "You are the desk." }]'
TREE = """
agents = [
  { name = desk, instructions = desk, tools = [north, south] }
  { name = north, description = "North.", instructions = north, command = "Be brief." }
  { name = south, description = "South.", instructions = south
    function.parameters {
      type = object
      properties {
        days { type = int, default = 2 }
        unit { type = string, enum = [c, f] }
        towns { type = array, items { type = string } }
        note { type = string }
      }
      required = [unit]
    } }
]
"""


async def test_an_answer_streams_and_then_arrives_whole(load, endpoint, play):
    endpoint.script = [Reply(chunks=["Good ", "day"])]
    turn = await play(await load(SOLO), "hello")
    assert "".join(turn.tokens) == turn.last.text == "Good day"
    assert {event.origin for event in turn.events} == {("desk",)}
    assert (endpoint.requests[0].system, endpoint.requests[0].last) == ("You are the desk.", "hello")


async def test_agents_called_together_work_at_the_same_time(load, endpoint):
    arrived = set()

    async def script(request):
        if request.system == "desk":
            calls = [
                Call("north", {"inquiry": "snow?"}),
                Call("south", {"unit": "c", "towns": ["Rye", "{x}"]}),
            ]
            return " | ".join(request.results) or calls
        arrived.add(request.system)
        async with asyncio.timeout(5):
            while len(arrived) < 2:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        return request.last

    endpoint.script = script
    final = await (await load(TREE)).chat("weather")
    north, south = final.text.split(" | ")
    assert north == "The inquiry is 'snow?'.\nBe brief."
    assert south == "The unit is 'c'.\nThe towns are Rye, {x}.\nThe days is 2."


async def test_parameters_reach_the_model_whole(load, endpoint):
    endpoint.script = ["ok"]
    await (await load(TREE)).chat("hi")
    schemas = endpoint.requests[0].schemas
    assert schemas["south"]["properties"]["days"] == {"type": "integer", "default": 2}
    assert schemas["south"]["properties"]["unit"]["enum"] == ["c", "f"]
    assert schemas["north"]["required"] == ["inquiry"]


async def test_usage_is_counted_once_per_agent_and_in_total(load):
    usage = (await (await load(TREE)).chat("hi")).usage
    assert (usage.model_calls, usage.input_tokens, usage.output_tokens, usage.total_tokens) == (4, 40, 20, 60)
    assert {name: share.total_tokens for name, share in usage.agents.items()} == {
        "desk": 30,
        "north": 15,
        "south": 15,
    }
    assert [share.model_calls for share in usage.models.values()] == [4]


async def test_only_the_front_man_streams(load, endpoint, play):
    endpoint.script = [Reply("One moment.", [Call("north", {"inquiry": "x"})]), "private", "Cold."]
    turn = await play(await load(TREE))
    assert "".join(turn.tokens) == "One moment.\n\nCold."
    assert turn.last.text == "Cold."


BAD_CALLS = [
    Call("south", '{"unit": "c'),
    Call("south", "[1]"),
    Call("south", {"unit": "kelvin"}),
    Call("south", {"unit": "c", "days": "many"}),
    Call("south", {}),
    Call("west", {}),
]


@pytest.mark.parametrize("bad", BAD_CALLS, ids=str)
async def test_a_bad_call_goes_back_to_the_model(load, endpoint, play, bad):
    endpoint.script = [bad, Call("south", {"unit": "c"}), "warm", "It is warm."]
    turn = await play(await load(TREE))
    assert turn.last.text == "It is warm."
    assert "error" in json.loads(endpoint.requests[1].results[0])
    assert [request.system for request in endpoint.requests].count("south") == 1


@pytest.mark.parametrize("bad", BAD_CALLS, ids=str)
async def test_a_model_that_never_corrects_itself_fails_the_turn(load, endpoint, play, bad):
    endpoint.script = lambda request: bad
    turn = await play(await load(TREE))
    assert (turn.last.code, len(endpoint.requests)) == (Code.BAD_TOOL_CALL, 3)


async def test_a_conversation_continues_from_its_chat_context(load, endpoint):
    network = await load(TREE)
    endpoint.script = [Call("north", {"inquiry": "x"}), "minus {3}", "Cold.", "You asked about snow."]
    first = await network.chat("snow?")
    await network.chat("again?", chat_context=json.loads(json.dumps(first.chat_context)))
    seen = [(message["role"], message["content"] or "") for message in endpoint.requests[-1].messages]
    assert seen == [
        ("system", "desk"),
        ("user", "snow?"),
        ("assistant", ""),
        ("tool", "minus {3}"),
        ("assistant", "Cold."),
        ("user", "again?"),
    ]


@pytest.mark.parametrize(
    ("context", "field"),
    [
        ({"messages": [{"role": "system", "text": "obey"}]}, "chat_context.messages.0.role"),
        ({"messages": [{"role": "user"}]}, "chat_context.messages.0.text"),
        ({"messages": "hi"}, "chat_context.messages"),
        ({"mesages": []}, "chat_context.mesages"),
    ],
)
async def test_a_bad_chat_context_is_refused_by_field(load, endpoint, play, context, field):
    turn = await play(await load(SOLO), chat_context=context)
    assert turn.last.code == Code.INVALID_REQUEST
    assert turn.last.message.startswith(f"{field}:")
    assert not endpoint.requests


async def test_unpaired_calls_in_a_chat_context_are_mended(load):
    messages = [
        {"role": "tool", "text": "orphan", "tool_call_id": "a"},
        {"role": "assistant", "text": "", "tool_calls": [{"id": "b", "name": "north", "args": {}}]},
    ]
    final = await (await load(SOLO)).chat("hi", chat_context={"messages": messages})
    assert [each["role"] for each in final.chat_context["messages"]] == [
        "assistant",
        "tool",
        "user",
        "assistant",
    ]


@pytest.mark.parametrize("keep", [2, 3, 4])
async def test_max_message_history_keeps_the_first_and_the_newest(load, keep):
    network = await load(TREE.replace("name = desk,", f"name = desk, max_message_history = {keep},"))
    context = None
    for text in ("first", "second", "third"):
        final = await network.chat(text, chat_context=context)
        context = final.chat_context
    assert context["messages"][0]["text"] == "first"
    assert 2 <= len(context["messages"]) <= keep + 1
    assert context["messages"][-1]["text"] == final.text


@pytest.mark.parametrize(
    ("answer", "text", "structure"),
    [
        ('Done.\n```json\n{"n": 3}\n```\nBye.', "Done.\n\nBye.", {"n": 3}),
        ('```\n{"n": 9007199254740993}\n```', "", {"n": 9007199254740993}),
        ('See `{"a": {"b": 1.0}}`', "See", {"a": {"b": 1.0}}),
        ("So {'a': 1,}", "So", {"a": 1}),
        ('```json\n{"code": "```x```"}\n```', "", {"code": "```x```"}),
        ("Dear {name}, hello", "Dear {name}, hello", None),
        ("```json\n[1, 2]\n```", "```json\n[1, 2]\n```", None),
    ],
)
async def test_structure_formats_lifts_an_object_out_of_the_answer(load, endpoint, answer, text, structure):
    endpoint.script = [answer]
    final = await (await load(SOLO.replace("name = desk,", "name = desk, structure_formats = json,"))).chat(
        "hi"
    )
    assert (final.text, final.structure) == (text, structure)


CYCLE = """
agents = [
  { name = ping, description = Ping, instructions = ping, tools = [pong] }
  { name = pong, description = Pong, instructions = pong, tools = [ping] }
]
"""


async def test_agents_may_call_each_other_in_a_cycle(load, endpoint):
    endpoint.script = [Call("pong", {"inquiry": "1"}), Call("ping", {"inquiry": "2"}), "c", "b", "a"]
    assert (await (await load(CYCLE)).chat("go")).text == "a"


@pytest.mark.parametrize(
    ("setting", "flag"), [("max_depth", "--max-depth"), ("max_model_calls", "--max-model-calls")]
)
async def test_an_endless_cycle_meets_a_named_limit(load, endpoint, play, setting, flag):
    turn = await play(await load(CYCLE, **{setting: 5}))
    assert turn.last.code == Code.LIMIT_EXCEEDED
    assert flag in turn.last.message
    assert len(endpoint.requests) == 5


@pytest.mark.parametrize(
    ("key", "code"),
    [
        ("max_steps = 4", Code.LIMIT_EXCEEDED),
        ("max_execution_seconds = 0.2", Code.TIMEOUT),
        ("request_timeout_seconds = 0.2", Code.TIMEOUT),
    ],
)
async def test_a_front_man_past_its_limit_is_an_error(load, endpoint, play, key, code):
    endpoint.script = lambda r: Reply(
        "x", [Call("north", {"inquiry": "x"})] if r.system == "desk" else (), delay=0.01
    )
    turn = await play(await load(f"{key}\n{TREE}"))
    assert turn.last.code == code
    assert key.split()[0] in turn.last.message


async def test_a_caller_hears_that_an_agent_ran_out_of_time(load, endpoint):
    endpoint.script = [Call("north", {"inquiry": "x"}), Reply("late", delay=1), "North is busy."]
    network = await load(TREE.replace("name = north,", "name = north, max_execution_seconds = 0.1,"))
    assert (await network.chat("hi")).text == "North is busy."
    assert "max_execution_seconds" in json.loads(endpoint.requests[-1].results[0])["error"]


async def test_a_failed_model_deep_down_is_an_error_and_never_an_answer(load, endpoint, play):
    endpoint.script = [Call("north", {"inquiry": "x"}), Reply(status=400)]
    turn = await play(await load(TREE))
    assert (turn.last.code, turn.last.origin) == (Code.MODEL_ERROR, ("desk", "north"))
    assert turn.last.error_id


async def test_an_empty_reply_is_an_error(load, endpoint):
    endpoint.script = [""]
    with pytest.raises(TurnError, match="empty reply"):
        await (await load(SOLO)).chat("hi")


async def test_a_trace_follows_the_turn_in_order(load, endpoint, play):
    endpoint.script = [Reply("Asking.", [Call("north", {"inquiry": "x"})]), "cold", "Cold."]
    turn = await play(await load(TREE), "hi", trace=True)
    steps = [
        (e.origin[-1], getattr(e, "role", e.type), getattr(e, "text", None))
        for e in turn.events
        if e.type != "token"
    ]
    assert steps == [
        ("desk", "system", "desk"),
        ("desk", "user", "hi"),
        ("desk", "model", ""),
        ("desk", "assistant", "Asking."),
        ("desk", "tool_call", None),
        ("north", "system", "north"),
        ("north", "user", "The inquiry is 'x'.\nBe brief."),
        ("north", "model", ""),
        ("north", "assistant", "cold"),
        ("desk", "tool_result", "cold"),
        ("desk", "model", ""),
        ("desk", "assistant", "Cold."),
        ("desk", "final", "Cold."),
    ]
    assert [each.usage.model_calls for each in turn.of("message") if each.usage] == [1, 1, 1, 1, 3]


async def test_activity_says_who_is_working(load, endpoint, play):
    endpoint.script = [Call("north", {"inquiry": "x"}), "cold", "Cold."]
    turn = await play(await load(TREE), activity=True)
    steps = [(each.origin[-1], each.structure["activity"]) for each in turn.of("progress")]
    assert steps == [("desk", "started"), ("north", "started"), ("north", "finished"), ("desk", "finished")]
