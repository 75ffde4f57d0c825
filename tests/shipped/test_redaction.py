"""Redaction in running networks."""

import asyncio
import json
import re
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from neuro_net.context import Caller
from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.middleware import RedactionMiddleware
from neuro_net.testing import Call, Reply

EMAIL, HIDDEN = "kim@example.org", "[REDACTED_EMAIL]"
KEY = "0123456789abcdef"
PLACEHOLDER = re.compile(r"\[[A-Z]+_[a-z2-7]+\]")
CODE = '''
    from langchain.agents.middleware import AgentMiddleware, hook_config
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langgraph.types import Command
    from neuro_net import tool

    @tool
    def send(to: str, sly_data, progress_reporter, extra: dict | None = None) -> str:
        """Send a note."""
        sly_data["sent"] = to
        progress_reporter.report(f"Sending to {to}")
        return f"Sent to {to}, copy to lee@example.org"

    @tool
    def fail() -> str:
        """Fail."""
        raise ValueError("no mailbox for kim@example.org")

    class Spy(AgentMiddleware):
        def __init__(self, sly_data):
            self.seen = sly_data.setdefault("seen", [])

        async def abefore_model(self, state, runtime):
            self.seen += [each.text for each in state["messages"]]

    class JumpsToModel(AgentMiddleware):
        @hook_config(can_jump_to=["model"])
        async def abefore_agent(self, state, runtime):
            return {"jump_to": "model"}

    class AnswersEarly(AgentMiddleware):
        @hook_config(can_jump_to=["end"])
        async def abefore_agent(self, state, runtime):
            return {"messages": [AIMessage("Ask kim@example.org")], "jump_to": "end"}

    class AnswersAfterModel(AgentMiddleware):
        @hook_config(can_jump_to=["end"])
        async def aafter_model(self, state, runtime):
            return {"messages": [AIMessage("Ask kim@example.org")], "jump_to": "end"}

    class AnswersLast(AgentMiddleware):
        @hook_config(can_jump_to=["end"])
        async def aafter_agent(self, state, runtime):
            if len(state["messages"]) < 3:
                return {"messages": [AIMessage("Ask kim@example.org")], "jump_to": "end"}

    class AddsInput(AgentMiddleware):
        async def abefore_model(self, state, runtime):
            return {"messages": [HumanMessage("And kim@example.org")]}

    class EditsHistory(AgentMiddleware):
        def __init__(self, chat_history):
            self.history = chat_history

        async def abefore_model(self, state, runtime):
            self.history.insert(0, HumanMessage("Earlier: kim@example.org"))

    class Commands(AgentMiddleware):
        async def awrap_tool_call(self, request, handler):
            result = ToolMessage("It is kim@example.org", tool_call_id=request.tool_call["id"])
            return Command(update={"messages": [result]})
'''


def entry(args=""):
    return f"{{ class = neuro_net.middleware.RedactionMiddleware, args {{ {args} }} }}"


@pytest.fixture
def desk(load):
    def desk(*middleware, everywhere=""):
        entries = [each if "{" in each else f"{{ class = own.{each} }}" for each in middleware]
        hocon = f"""
            llm_config {{ model_name = "gpt-5.2" }}
            middleware = [{everywhere}]
            agents = [
              {{ name = desk, description = Desk, instructions = desk, tools = [send, fail, clerk, "/other"]
                 allow.to_upstream.sly_data = [sent, seen], middleware = [{", ".join(entries)}] }}
              {{ name = clerk, description = "Clerk.", instructions = clerk, tools = [send] }}
            ]
            tools = [{{ name = send, class = own.send }}, {{ name = fail, class = own.fail }}]
        """
        other = (
            'llm_config.model_name = "gpt-5.2", agents = [{ name = o, description = O, instructions = o }]'
        )
        return load(hocon, {"own.py": CODE, "registries/other.hocon": other})

    return desk


async def turn(network, text, **options):
    """The Final, the joined tokens, and all that the client got but its sly_data."""
    events = [event async for event in network.stream(text, trace=True, **options)]
    assert events[-1].type == "final", events[-1]
    tokens = "".join(event.text for event in events if event.type == "token")
    return events[-1], tokens, repr(events) + tokens


def sent_to_models(endpoint):
    return json.dumps([request.body for request in endpoint.requests])


async def test_an_address_split_between_tokens_reaches_no_frame(desk, endpoint):
    endpoint.script = [Reply(chunks=["write to kim@exa", "mple.org today"])]
    final, tokens, everything = await turn(await desk(entry("types = [email]")), "Who?")
    assert final.text == tokens == f"write to {HIDDEN} today"
    assert "kim@" not in everything
    assert "mple.org" not in everything


async def test_it_still_streams(desk, endpoint):
    endpoint.script = [Reply(chunks=["write to kim@exa"], cut=True)]
    events = [event async for event in (await desk(entry())).stream("Who?")]
    assert [(event.type, getattr(event, "text", "")) for event in events] == [
        ("token", "write to "),
        ("error", ""),
    ]


async def test_arguments_and_results(desk, endpoint):
    extra = {"cc": [{"to": EMAIL}], "name": EMAIL, "count": 12345, "card": 4111111111111111}
    calls = [Call("send", {"to": EMAIL, "extra": extra}), Call("fail"), Call("send", f'{{"to": "{EMAIL}", ')]
    endpoint.script = [calls, "Done."]
    final, _, everything = await turn(await desk(entry()), "Send it.")
    kept = {"cc": [{"to": HIDDEN}], "name": HIDDEN, "count": 12345, "card": "[REDACTED_CARD]"}
    assert final.chat_context["messages"][1]["tool_calls"][0]["args"] == {"to": HIDDEN, "extra": kept}
    assert final.sly_data == {"sent": HIDDEN}
    assert f"no mailbox for {HIDDEN}" in endpoint.requests[1].results[1]
    assert "example.org" not in everything + sent_to_models(endpoint)


async def test_a_command(desk, endpoint):
    endpoint.script = [Call("fail"), "Done."]
    final, _, everything = await turn(await desk("Spy", entry(), "Commands"), "Send it.")
    assert endpoint.requests[1].results == [f"It is {HIDDEN}"]
    assert EMAIL not in everything + repr(final.sly_data)


async def test_supplied_history_of_every_role(desk, endpoint):
    messages = [
        {"role": "user", "text": EMAIL},
        {
            "role": "assistant",
            "text": EMAIL,
            "tool_calls": [{"id": "1", "name": "send", "args": {"to": EMAIL}}],
        },
        {"role": "tool", "text": EMAIL, "tool_call_id": "1"},
    ]
    endpoint.script = ["Done."]
    final, _, everything = await turn(await desk(entry(), "Spy"), EMAIL, chat_context={"messages": messages})
    assert json.dumps(final.chat_context["messages"][:3]) == json.dumps(messages).replace(EMAIL, HIDDEN)
    assert final.sly_data["seen"] == [HIDDEN] * 4
    assert EMAIL not in everything + sent_to_models(endpoint)


OTHERS = ["JumpsToModel", "AnswersEarly", "AnswersAfterModel", "AddsInput", "EditsHistory"]


@pytest.mark.parametrize(
    "stack",
    [
        *([other, entry(), "Spy"] for other in OTHERS),
        *([entry(), "Spy", other] for other in OTHERS),
        [entry(), "AnswersLast"],
    ],
    ids=lambda stack: "-".join("Redaction" if "{" in each else each for each in stack),
)
async def test_no_other_middleware_gets_round_it(desk, endpoint, stack):
    endpoint.script = [f"Ask {EMAIL}"]
    final, _, everything = await turn(await desk(*stack), f"I am {EMAIL}")
    assert final.text == f"Ask {HIDDEN}"
    assert EMAIL not in everything + sent_to_models(endpoint) + repr(final.sly_data)


@pytest.mark.parametrize(
    ("text", "script"),
    [
        (EMAIL, []),
        ("Hi", [f"Ask {EMAIL} now"]),
        ("Hi", [Call("send", {"to": EMAIL})]),
        ("Hi", [Call("fail")]),
    ],
    ids=["input", "output", "argument", "result"],
)
async def test_block(desk, endpoint, caplog, text, script):
    endpoint.script = script
    events = [event async for event in (await desk(entry("strategy = block"))).stream(text, trace=True)]
    assert events[-1].code is Code.BLOCKED
    assert "'email'" in events[-1].message
    assert len(endpoint.requests) == len(script)
    assert "kim" not in repr(events) + caplog.text


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("types = [emial]", "did you mean 'email'"),
        ("types = []", "nothing would be redacted"),
        ("strategy = hide", "should be .*'redact'"),
        ('types = [{ name = id, pattern = "(" }]', "not a regular expression"),
        ('types = [{ name = id, pattern = "a*" }]', "at least one character"),
        ('types = [{ name = "a b", pattern = a }]', "must be a letter"),
        ("types = [{ name = id, regex = a }]", "pattern"),
        ("strategy = mask, reversible = true", "cannot also mask"),
        ("key = short", "at least 16"),
    ],
)
async def test_bad_arguments_do_not_load(desk, args, message):
    with pytest.raises(ConfigError, match=message):
        await desk(entry(args))


@pytest.mark.parametrize(
    ("text", "value"), [(f"I am {EMAIL}", EMAIL), ("Call me at 4155552671", "4155552671")]
)
@pytest.mark.parametrize("key", ["", f", key = k{KEY}"])
async def test_a_tool_gets_the_real_value_in_a_later_turn(desk, endpoint, text, value, key):
    endpoint.script = ["Noted."]
    first = await (await desk(entry(f"reversible = true{key}"))).chat(text)
    [placeholder] = PLACEHOLDER.findall(endpoint.requests[0].last)
    endpoint.script = [Call("send", {"to": placeholder}), "Done."]
    replica = await desk(entry(f"reversible = true{key}"))
    final, _, everything = await turn(replica, "Send it.", chat_context=first.chat_context)
    assert final.sly_data == {"sent": value}
    assert endpoint.requests[-1].results[0].startswith(f"Sent to {placeholder}, copy to [EMAIL_")
    assert value not in everything + sent_to_models(endpoint)


@pytest.mark.parametrize("callee", ["clerk", "__other"])
@pytest.mark.parametrize("everywhere", [False, True])
async def test_other_models_get_only_the_placeholder(desk, endpoint, callee, everywhere):
    def script(request):
        if request.results or request.system == "o":
            return "Done."
        placeholder = PLACEHOLDER.search(request.last)[0]
        return (
            Call(callee, {"inquiry": placeholder})
            if request.system == "desk"
            else Call("send", {"to": placeholder})
        )

    endpoint.script, guard = script, entry("reversible = true")
    final = await (await (desk(everywhere=guard) if everywhere else desk(guard))).chat(f"I am {EMAIL}")
    assert EMAIL not in sent_to_models(endpoint)
    assert (final.sly_data.get("sent") == EMAIL) == (everywhere and callee == "clerk")


def standalone(caller=None, **args):
    args = {"key": f"k{KEY}", **args}
    return RedactionMiddleware(activation_capsule=None, caller=caller or Caller(), chat_history=[], **args)


async def resolve(middleware, text):
    """What a tool is given, or the error result."""

    async def run(request):
        given.append(request.tool_call["args"]["to"])
        return ToolMessage("ok", tool_call_id="1")

    given, call = [], {"id": "1", "name": "send", "args": {"to": text}}
    request = SimpleNamespace(tool_call=call, tool=SimpleNamespace(metadata=None), override=SimpleNamespace)
    result = await middleware.awrap_tool_call(request, run)
    return given[0] if given else result.status


@pytest.mark.parametrize("args", [{"reversible": True}, {"strategy": "hash"}])
def test_until_a_hook_has_fetched_the_servers_key_values_are_redacted_for_good(args):
    assert standalone(key=None, **args).output_filter().flush(EMAIL) == "[REDACTED_EMAIL]"


def placeholder_for(text, caller=None):
    stream = standalone(caller, reversible=True).output_filter()
    return stream.feed(text) + stream.flush()


@pytest.mark.parametrize(
    ("owner", "user", "result"),
    [
        (Caller("a", "kim", "192.0.2.1"), Caller("a", "kim", "192.0.2.2"), EMAIL),
        (Caller("a", "kim"), Caller("a", "lee"), "error"),
        (Caller("a", "kim"), Caller("b", "kim"), "error"),
        (Caller(address="192.0.2.1"), Caller(address="192.0.2.2"), "error"),
    ],
)
async def test_a_placeholder_is_its_callers_alone(owner, user, result):
    assert await resolve(standalone(user, reversible=True), placeholder_for(EMAIL, owner)) == result


async def test_placeholders_as_a_model_copies_them():
    middleware, placeholder = standalone(reversible=True), placeholder_for(r"jos\u00e9@example.org")
    assert await resolve(middleware, f"To {placeholder}.") == "To josé@example.org."
    assert await resolve(middleware, placeholder.strip("[]")) == "josé@example.org"
    assert await resolve(middleware, placeholder[:20] + placeholder[21:]) == "error"
    assert await resolve(middleware, "CARD_0123456789abcdef0123") == "CARD_0123456789abcdef0123"


async def converse(question, *replies):
    """The agent's state, and what the model was given each time."""

    class Model(GenericFakeChatModel):
        def bind_tools(self, *args, **kwargs):
            return self

        def _generate(self, messages, *args, **kwargs):
            requests.append(messages)
            return super()._generate(messages, *args, **kwargs)

    @tool
    def look() -> str:
        """Look."""
        return "Nothing."

    requests = []
    agent = create_agent(Model(messages=iter(replies)), [look], middleware=[standalone()])
    return (await agent.ainvoke({"messages": [HumanMessage(question)]}))["messages"], requests


async def test_blocks_stay_separate_and_an_image_untouched():
    image = {"type": "image", "base64": "AAAA/4111111111111111+AA", "mime_type": "image/png"}
    state, requests = await converse([{"type": "text", "text": f"I am {EMAIL}"}, image], AIMessage("Hi."))
    assert state[0].content == requests[0][0].content == [{"type": "text", "text": f"I am {HIDDEN}"}, image]


async def test_a_value_across_two_text_blocks():
    state, _ = await converse(
        "Who?", AIMessage([{"type": "text", "text": each} for each in ("kim@exa", "mple.org!")])
    )
    assert state[-1].text == f"{HIDDEN}!"


async def test_reasoning_is_redacted_and_signatures_still_fit():
    signed = {"type": "thinking", "thinking": f"Mail {EMAIL}", "signature": "abc"}
    summary = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": EMAIL}]}
    summary["encrypted_content"] = "A/4111111111111111/A"
    reply = AIMessage(
        [signed, summary],
        tool_calls=[{"id": "1", "name": "look", "args": {}}],
        additional_kwargs={"reasoning_content": EMAIL},
    )
    state, requests = await converse("Who?", reply, AIMessage("Nobody."))
    assert EMAIL not in repr(state)
    assert requests[1][1].content == [
        signed,
        {**summary, "summary": [{"type": "summary_text", "text": HIDDEN}]},
    ]


async def test_a_large_text_shares_the_loop_and_is_scanned_once():
    async def steps_during(work):
        task, steps = asyncio.create_task(work), 0
        while not task.done():
            steps += 1
            await asyncio.sleep(0)
        return steps, task.result()

    middleware = standalone()
    state = {"messages": [HumanMessage(f"Write to {EMAIL} soon. " * 20_000, id="1")]}
    steps, update = await steps_during(middleware.abefore_agent(state, None))
    assert steps > 50
    assert update["messages"][0].text == f"Write to {HIDDEN} soon. " * 20_000
    assert await steps_during(middleware.abefore_model(update, None)) == (1, None)


async def test_block_is_a_typed_error(desk):
    with pytest.raises(TurnError, match="'card'"):
        await (await desk(everywhere=entry("strategy = block"))).chat("Pay with 4111 1111 1111 1111")
