import asyncio
import json
import sys

import pytest

from neuro_net import ConfigError, MiddlewareFactory
from neuro_net.errors import Code
from neuro_net.testing import Call, Reply

GUARDS = '''
import asyncio, threading

from langchain.agents.middleware import AgentMiddleware, AgentState, before_model, hook_config
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import tool as langchain_tool

from neuro_net import tool

log = []


class Async(AgentMiddleware):
    def __init__(self, label: str):
        self.label = label

    async def abefore_agent(self, state, runtime): log.append(f"{self.label} before_agent")
    async def abefore_model(self, state, runtime): log.append(f"{self.label} before_model")
    async def aafter_model(self, state, runtime): log.append(f"{self.label} after_model")
    async def aafter_agent(self, state, runtime): log.append(f"{self.label} after_agent")

    async def awrap_model_call(self, request, handler):
        log.append(f"{self.label} wrap_model_call")
        return await handler(request)

    async def awrap_tool_call(self, request, handler):
        log.append(f"{self.label} wrap_tool_call")
        return await handler(request)


class Sync(AgentMiddleware):
    def __init__(self, label: str):
        self.label = label

    def note(self, hook):
        assert threading.current_thread() is not threading.main_thread()
        log.append(f"{self.label} {hook}")

    def before_agent(self, state, runtime): self.note("before_agent")
    def before_model(self, state): self.note("before_model")
    def after_model(self, state, runtime): self.note("after_model")
    def after_agent(self, state, runtime): self.note("after_agent")

    def wrap_model_call(self, request, handler):
        self.note("wrap_model_call")
        return handler(request)

    def wrap_tool_call(self, request, handler):
        self.note("wrap_tool_call")
        return handler(request)


class Wants(AgentMiddleware):
    def __init__(
        self, chat_history, sly_data, journal, progress_reporter, origin, activation_capsule,
        origin_str="unasked",
    ):
        self.__dict__.update(locals())

    async def abefore_model(self, state, runtime):
        aside = await self.activation_capsule.create_chat_model({"model_name": "gpt-4o"}).ainvoke("aside")
        history = [message.text for message in self.chat_history]
        self.sly_data["got"] = [history, self.origin, self.origin_str, aside.text]
        await self.journal.write_message(AIMessage("noted"))
        await self.progress_reporter.async_report_progress({"step": 1})


class Forget(AgentMiddleware):
    def __init__(self, chat_history):
        self.history = chat_history

    async def abefore_model(self, state, runtime):
        self.history[:-1] = [SystemMessage("summary")]


class Notebook(AgentMiddleware):
    """Has state on self, a list argument that it edits, and a tool that reads both."""

    def __init__(self, sly_data, pages: list[str]):
        self.pages, self.sly_data = pages, sly_data

        @langchain_tool
        async def read() -> str:
            """Read the notebook."""
            return " ".join(self.pages)

        self.tools = [read]

    async def abefore_agent(self, state, runtime):
        await asyncio.sleep(0.001)
        self.pages.append(self.sly_data["who"])


class Counter(AgentMiddleware):
    calls = 0

    async def abefore_agent(self, state, runtime):
        self.calls += 1
        log.append(self.calls)

    async def aclose(self):
        await asyncio.sleep(0.01)
        log.append("closed")


class Glossary(AgentMiddleware):
    class Terms:
        async def astart(self): log.append("started")
        async def aclose(self): log.append("closed")

    @classmethod
    def load(cls, project_root, file: str):
        log.append((project_root / file).read_text()[:7])
        return cls.Terms()

    def __init__(self, terms, activation_capsule):
        async def afterwards():
            log.append(type(terms).__name__)

        activation_capsule.after_turn(afterwards)


class Censor(AgentMiddleware):
    async def aafter_model(self, state, runtime):
        last = state["messages"][-1]
        return {"messages": [last.model_copy(update={"content": last.text.replace("plum", "fruit")})]}


class Streaming(AgentMiddleware):
    streams = True

    async def aafter_model(self, state, runtime): ...


class CensorOverStreaming(Streaming):
    aafter_agent = Censor.aafter_model


class CensorResults(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        result = await handler(request)
        return result.model_copy(update={"content": result.text.replace("plum", "fruit")})


class Stop(AgentMiddleware):
    def __init__(self, answer: str = ""):
        self.answer = answer

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state, runtime):
        return {"jump_to": "end", "messages": [AIMessage(self.answer)] if self.answer else []}


class StopOnResult(AgentMiddleware):
    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state, runtime):
        if "plum" in state["messages"][-1].text:
            return {"jump_to": "end", "messages": [AIMessage("Refused.")]}


class Hurry(AgentMiddleware):
    @hook_config(can_jump_to=["end"])
    async def aafter_model(self, state, runtime):
        return {"jump_to": "end"}


class Undeclared(AgentMiddleware):
    async def abefore_model(self, state, runtime):
        return {"jump_to": "end"}


class Raises(AgentMiddleware):
    def __init__(self, sly_data):
        self.sly_data = sly_data

    async def awrap_tool_call(self, request, handler):
        raise ValueError(f"no {self.sly_data['pin']}")


class Marked(AgentState):
    mark: str


class Outside(AgentMiddleware):
    outside_graph = True
    state_schema = Marked

    async def abefore_agent(self, state, runtime):
        return {"mark": "lost"}


@before_model
def decorated(state, runtime):
    log.append("decorated")


@tool
async def fruit(how: str = "return"):
    """Name a fruit."""
    log.append("fruit")
    if how == "raise":
        raise ValueError("plum")
    if how == "wait":
        await asyncio.sleep(30)
    return "plum"
'''


def entries(*names):
    return (
        "["
        + ", ".join(f"{{ class = {'' if '.' in name.split(',')[0] else 'guards.'}{name} }}" for name in names)
        + "]"
    )


@pytest.fixture
def guarded(load):
    def guarded(*names, top=(), **settings):
        text = f"""middleware = {entries(*top)}
        agents = [
          {{ name = desk, instructions = desk, tools = [fruit, helper], allow.to_upstream.sly_data = true
            middleware = {entries(*names)} }}
          {{ name = helper, description = Helps, instructions = helper, tools = [fruit] }}
          {{ name = fruit, class = guards.fruit }}
        ]"""
        return load(text, {"guards.py": GUARDS}, **settings)

    return guarded


def log():
    return sys.modules["guards"].log


@pytest.mark.parametrize("kinds", [("Async", "Async"), ("Sync", "Sync"), ("Sync", "Async")])
async def test_all_six_hooks_run_with_the_first_listed_outermost(guarded, endpoint, kinds):
    endpoint.script = [Call("fruit"), "done"]
    await (await guarded(f"{kinds[0]}, args.label = a", f"{kinds[1]}, args.label = b")).chat("hi")
    model = [
        "a before_model",
        "b before_model",
        "a wrap_model_call",
        "b wrap_model_call",
        "b after_model",
        "a after_model",
    ]
    tool = ["a wrap_tool_call", "b wrap_tool_call", "fruit"]
    assert log() == [
        "a before_agent",
        "b before_agent",
        *model,
        *tool,
        *model,
        "b after_agent",
        "a after_agent",
    ]


async def test_the_servers_and_the_networks_middleware_wrap_every_agent(guarded, endpoint, project):
    project.write({"server.hocon": f"middleware = {entries('Async, args.label = server')}"})
    endpoint.script = [Call("helper", {"inquiry": "x"}), "a", "b"]
    server = str(project.root / "server.hocon")
    await (await guarded("Async, args.label = own", top=["Async, args.label = net"], middleware=server)).chat(
        "hi"
    )
    started = [line.split()[0] for line in log() if line.endswith("before_agent")]
    assert started == ["server", "net", "own", "server", "net"]


async def test_live_objects_are_injected_by_name(guarded, endpoint, play):
    endpoint.script = ["MARKER", "done"]
    context = {"messages": [{"role": "user", "text": "earlier"}]}
    turn = await play(
        await guarded("Wants, args.origin_str = false"), "now", trace=True, chat_context=context
    )
    origin = [{"tool": "desk", "instantiation_index": 1}, {"tool": "Wants", "instantiation_index": 1}]
    assert turn.last.sly_data["got"] == [["earlier", "now"], origin, "desk.Wants", "MARKER"]
    assert [(e.origin, e.text) for e in turn.of("message") if e.role == "note"] == [
        (("desk", "Wants"), "noted")
    ]
    assert [each.structure for each in turn.of("progress")] == [{"step": 1}]
    assert ("".join(turn.tokens), turn.last.usage.model_calls) == ("done", 2)


async def test_a_parameter_with_a_default_is_injected_only_when_listed(guarded, endpoint):
    endpoint.script = ["aside", "done"]
    assert (await (await guarded("Wants")).chat("hi")).sly_data["got"][2] == "unasked"


async def test_editing_chat_history_changes_what_the_next_turn_starts_from(guarded, endpoint):
    endpoint.script = ["done"]
    context = {"messages": [{"role": "user", "text": "old"}, {"role": "assistant", "text": "older"}]}
    final = await (await guarded("Forget")).chat("now", chat_context=context)
    assert [each["text"] for each in final.chat_context["messages"]] == ["summary", "now", "done"]


async def test_concurrent_turns_never_mix(guarded, endpoint):
    endpoint.script = lambda request: request.results[0] if request.results else Call("read")
    network = await guarded("Notebook, args.pages = [cover]", "Sync, args.label = x", max_threads=2)
    finals = await asyncio.gather(*(network.chat("hi", sly_data={"who": f"user{n}"}) for n in range(100)))
    assert [final.text for final in finals] == [f"cover user{n}" for n in range(100)]
    assert [final.sly_data for final in finals] == [{"who": f"user{n}"} for n in range(100)]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [("Counter", [1, "closed", 1, "closed"]), ("Counter, shared = true", [1, 2, "closed"])],
)
async def test_an_instance_lives_for_one_call_unless_it_is_shared(guarded, endpoint, entry, expected):
    endpoint.script = ["a", "b"]
    network = await guarded(entry)
    await network.chat("one")
    await network.chat("two")
    await network.aclose()
    assert log() == expected


async def test_load_runs_once_and_after_turn_follows_each_answer(guarded, endpoint, play):
    endpoint.script = ["a", Reply(status=400), "b"]
    network = await guarded("Glossary, args.file = guards.py")
    assert [(await play(network)).last.type for _ in range(3)] == ["final", "error", "final"]
    await network.aclose()
    assert log() == ["\nimport", "started", "Terms", "Terms", "closed"]


async def test_aclose_runs_after_a_failure(guarded, endpoint, play):
    endpoint.script = [Reply(status=400)]
    assert (await play(await guarded("Counter"))).last.code == Code.MODEL_ERROR
    assert log() == [1, "closed"]


@pytest.mark.parametrize("also", ["Async", "Sync"])
async def test_aclose_runs_at_every_depth_after_a_cancellation(guarded, endpoint, play, also):
    endpoint.script = [Call("helper", {"inquiry": "x"}), Call("fruit", {"how": "wait"})]
    turn = await play(await guarded(f"{also}, args.label = x", top=["Counter"]), timeout=1)
    assert turn.last.code == Code.TIMEOUT
    assert log()[-3:] == ["fruit", "closed", "closed"]


async def test_a_decorated_function_is_middleware_too(guarded, endpoint):
    endpoint.script = ["done"]
    await (await guarded("decorated")).chat("hi")
    assert log() == ["decorated"]


PII = "langchain.agents.middleware.PIIMiddleware, args { pii_type = email, %s }"


@pytest.mark.parametrize(
    ("entry", "held"),
    [
        ("Censor", True),
        ("Censor, streams = true", False),
        ("Streaming", False),
        ("Streaming, streams = false", True),
        ("CensorOverStreaming", True),
        ("CensorResults", False),
        (PII % "apply_to_output = true", True),
        (PII % "apply_to_input = true", False),
    ],
)
async def test_tokens_are_held_beneath_what_may_rewrite_them(guarded, endpoint, play, entry, held):
    endpoint.script = [Reply(chunks=["a ", "b"])]
    turn = await play(await guarded(entry))
    assert "".join(turn.tokens) == "a b"
    assert endpoint.requests[0].body.get("stream", False) != held


async def test_langchains_pii_middleware_needs_no_wiring(guarded, endpoint, play):
    endpoint.script = [Reply(chunks=["write to kim@exa", "mple.org today"])]
    turn = await play(await guarded(PII % "apply_to_output = true"), "I am lee@example.org", trace=True)
    assert turn.tokens == [turn.last.text] == ["write to [REDACTED_EMAIL] today"]
    assert "example.org" not in repr(turn.events) + repr(endpoint.requests)


async def test_a_pii_block_is_a_typed_error(guarded, play):
    turn = await play(await guarded(PII % "strategy = block"), "I am lee@example.org", trace=True)
    assert turn.last.code == Code.BLOCKED
    assert "example.org" not in repr(turn.events)
    assert [(each.hook, each.effect) for each in turn.of("middleware")] == [("before_model", "blocked")]


@pytest.mark.parametrize("guard", ["Censor", "CensorResults"])
async def test_what_agents_beneath_a_guard_say_is_not_shown(guarded, endpoint, play, guard):
    endpoint.script = [
        Call("helper", {"inquiry": "x"}),
        Reply("a plum", [Call("fruit", {"how": "plum"})]),
        "plum",
        "done",
    ]
    turn = await play(await guarded(guard), trace=True)
    assert turn.last.text == "done"
    assert "plum" not in repr(turn.events)


async def test_an_output_guard_keeps_tool_results_out_of_chat_context(guarded, endpoint):
    endpoint.script = [Call("fruit"), "It is a plum."]
    final = await (await guarded("Censor")).chat("hi")
    assert [each["text"] for each in final.chat_context["messages"]] == ["hi", "It is a fruit."]


async def test_a_result_that_a_guard_stopped_is_not_shown(guarded, endpoint, play):
    endpoint.script = [Call("fruit")]
    turn = await play(await guarded("StopOnResult"), trace=True)
    assert turn.last.text == "Refused."
    assert "plum" not in repr(turn.events)


async def test_a_tools_exception_passes_through_middleware(guarded, endpoint):
    endpoint.script = [Call("fruit", {"how": "raise"}), "done"]
    await (await guarded("CensorResults")).chat("hi")
    assert json.loads(endpoint.requests[1].results[0]) == {"error": "ValueError: fruit"}


async def test_a_jump_cannot_skip_a_wider_output_guard(guarded, endpoint):
    endpoint.script = ["a plum"]
    assert (await (await guarded("Hurry", top=["Censor"])).chat("hi")).text == "a fruit"


async def test_a_jump_can_answer_without_the_model(guarded, endpoint, play):
    turn = await play(await guarded("Stop, args.answer = Closed"), trace=True)
    assert turn.tokens == [turn.last.text] == ["Closed"]
    assert [(each.name, each.hook, each.effect) for each in turn.of("middleware")] == [
        ("Stop", "before_model", "jumped")
    ]
    assert not endpoint.requests


async def test_a_jump_without_an_answer_does_not_repeat_the_last_one(guarded, play):
    context = {"messages": [{"role": "user", "text": "a"}, {"role": "assistant", "text": "b"}]}
    assert (await play(await guarded("Stop"), chat_context=context)).last.code == Code.BLOCKED


async def test_an_update_outside_the_graph_is_not_lost_in_silence(guarded, play):
    assert "can change only messages, and not mark" in (await play(await guarded("Outside"))).last.message


async def test_an_undeclared_jump_is_not_ignored(guarded, endpoint, play):
    turn = await play(await guarded("Undeclared"))
    assert "can_jump_to=['end']" in turn.last.message
    assert not endpoint.requests


async def test_a_hooks_exception_fails_the_turn_and_is_masked(guarded, endpoint, play, caplog):
    endpoint.script = [Call("fruit")]
    turn = await play(await guarded("Async, args.label = a", "Raises"), sly_data={"pin": "opal-7"})
    assert (turn.last.code, turn.last.message) == (
        Code.MIDDLEWARE_ERROR,
        "desk: Raises.wrap_tool_call raised ValueError: no ***",
    )
    assert turn.last.error_id in caplog.text
    assert "opal-7" not in caplog.text
    assert "fruit" not in log()


async def test_the_trace_says_what_each_hook_did(guarded, endpoint, play):
    endpoint.script = [Reply(calls=[Call("fruit")], delay=0.3), "done"]
    turn = await play(await guarded("Async, args.label = a", "CensorResults"), trace=True)
    effects = {(each.name, each.hook): each.effect for each in turn.of("middleware")}
    assert effects.pop(("CensorResults", "wrap_tool_call")) == "changed"
    assert {each.changed for each in turn.of("middleware")} == {(), ("response",)}
    assert (len(effects), set(effects.values())) == (6, {"passed"})
    assert [each.text for each in turn.of("tool_result")] == ["fruit"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("Censer", "did you mean 'Censor'"),
        ("fruit", "not a subclass of LangChain's AgentMiddleware"),
        ("Glossary, args.file = absent", "Glossary refuses its arguments"),
        ("Async", "argument 'label' is missing"),
        ("Async, args.lable = a", "did you mean 'label'"),
        ("Forget, shared = true", "cannot have one call's chat_history"),
        (PII % "strategy = redcat", "did you mean 'redact'"),
        ("langchain.agents.middleware.PIIMiddleware, args.pii_type = emial", "refuses its arguments"),
        (
            "langchain.agents.middleware.ToolCallLimitMiddleware, args { tool_name = friut, run_limit = 1 }",
            "did you mean 'fruit'",
        ),
    ],
)
async def test_a_guard_that_cannot_work_stops_the_load(guarded, entry, message):
    with pytest.raises(ConfigError, match=rf"(?s)main.hocon:4: agent 'desk': .*{message}"):
        await guarded(entry)


def test_the_factory_works_on_its_own(project, monkeypatch):
    monkeypatch.syspath_prepend(project.write({"guards.py": GUARDS}).root)
    factory = MiddlewareFactory(
        [{"class": "guards.Notebook", "args": {"pages": ["a"]}}, {"class": "guards.Censor"}]
    )
    first, second = factory.create(sly_data={"who": "kim"}), factory.create(sly_data={})
    assert [type(each).__name__ for each in first] == ["Notebook", "Censor"]
    assert first[0].sly_data == {"who": "kim"}
    assert first[0].pages is not second[0].pages
    with pytest.raises(ConfigError, match="needs sly_data"):
        factory.create()
