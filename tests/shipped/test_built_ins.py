"""Each of LangChain's own middleware, configured from HOCON and at work in a turn."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
from desks import conversation, desk, entry, tools_run
from langchain.agents import middleware as langchain
from langchain.agents.middleware.shell_tool import ShellSession

from neuro_net import ConfigError
from neuro_net.errors import Code
from neuro_net.events import Error
from neuro_net.runtime.middleware.traits import BUILT_INS
from neuro_net.testing import Call, Reply, completions

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")

PACKAGE = "langchain.agents.middleware"
CODE = """
from langchain_core.decisions import BaseDecisionModel, ClassifierResponse


class Judge(BaseDecisionModel):
    model: str = "judge"
    answer: dict

    @property
    def _provider(self):
        return "test"

    def _classify(self, state, questions):
        return ClassifierResponse(model="judge", answers=dict.fromkeys(questions, self.answer))


def apologise(error, request):
    return f"Sorry: {type(error).__name__}"


def badges(text):
    start = text.find("B-7")
    return [] if start < 0 else [{"type": "badge", "value": "B-7", "start": start, "end": start + 3}]
"""


@dataclass
class Case:
    name: str
    args: str
    script: list
    acted: Callable | None
    """Given the model's requests and the last event."""
    text: str = "hello"


def judge(answer):
    return f"classifier {{ class = mine.Judge, args.answer {{ {answer} }} }}"


def result_has(text):
    return lambda asked, last: text in asked[-1].results[0] and last.text == "done"


LOOKUP, DOWN = Call("lookup"), Reply(status=500)
CASES = [
    Case(
        "AutoModeMiddleware",
        "tools = [erase], " + judge("type = noul, noul = 0.9"),
        [Call("erase"), "done"],
        lambda asked, _: "blocked" in asked[1].results[0] and not tools_run(),
    ),
    Case(
        "ContextEditingMiddleware",
        f"edits = [{entry('ClearToolUsesEdit', 'trigger = 1, keep = 0', PACKAGE)}]",
        [LOOKUP, "done"],
        result_has("[cleared]"),
    ),
    Case(
        "FilesystemFileSearchMiddleware",
        "root_path = registries, use_ripgrep = false",
        [Call("glob_search", {"pattern": "*.hocon"}), "done"],
        result_has("main.hocon"),
    ),
    Case(
        "HumanInTheLoopMiddleware",
        "interrupt_on { erase { allowed_decisions = [approve, reject], description = Ok }, lookup = false }",
        [LOOKUP, "done"],
        result_has("shipped"),
    ),
    Case(
        "LLMToolEmulator",
        "tools = [erase], model = o3",
        [Call("erase"), "pretended", "done"],
        lambda asked, _: asked[1].model == "o3" and asked[2].results == ["pretended"] and not tools_run(),
    ),
    Case(
        "LLMToolSelectorMiddleware",
        "model = o3, max_tools = 1, always_include = [flaky]",
        ['{"tools": ["lookup", "erase"]}', "done"],
        lambda asked, _: asked[1].tools == ["lookup", "flaky"],
    ),
    Case(
        "ModelCallLimitMiddleware",
        "run_limit = 1, exit_behavior = error",
        [LOOKUP],
        lambda _, last: last.code == Code.LIMIT_EXCEEDED,
    ),
    Case(
        "ModelFallbackMiddleware",
        "first_model { model_name = o3, max_retries = 0 }, additional_models = [o1], "
        "fallback_on = [Exception]",
        [DOWN, DOWN, "done"],
        lambda asked, last: [each.model for each in asked] == ["gpt-4o", "o3", "o1"] and last.text == "done",
    ),
    Case("ModelRefusalMiddleware", "", [], None),
    Case(
        "ModelRetryMiddleware",
        'max_retries = "1", initial_delay = 0, retry_on = [neuro_net.TurnError]',
        [DOWN, "done"],
        lambda _, last: last.text == "done",
    ),
    Case(
        "ModelRetryMiddleware",
        "max_retries = 1, initial_delay = 0",
        [DOWN, DOWN],
        lambda _, last: isinstance(last, Error),
    ),
    Case(
        "ModelRouterMiddleware",
        "choices { easy { model = o1, criteria = Easy }, "
        "hard { model { model_name = o3 }, criteria = Hard } }, "
        "instructions = Choose, "
        + judge("type = choice, choice = hard, confidence = 1, probabilities { easy = 0, hard = 1 }"),
        ["done"],
        lambda asked, _: asked[0].model == "o3",
    ),
    Case(
        "PIIMiddleware",
        "pii_type = email, apply_to_output = true",
        ["ask kim@example.org"],
        lambda asked, last: (asked[0].last, last.text) == ("[REDACTED_EMAIL]", "ask [REDACTED_EMAIL]"),
        "ada@example.com",
    ),
    *(
        Case(
            "PIIMiddleware",
            f"pii_type = badge, detector = {detector}",
            ["done"],
            lambda asked, _: asked[0].last == "I am [REDACTED_BADGE]",
            "I am B-7",
        )
        for detector in ('"B-[0-9]"', "mine.badges")
    ),
    Case(
        "ProviderToolSearchMiddleware",
        "searchable_tools = [erase]",
        ["done"],
        lambda asked, last: (
            {"type": "tool_search"} in asked[0].body["tools"]
            and [each.get("defer_loading") for each in asked[0].body["tools"]] == [None, True, None, None]
            and last.text == "done"
        ),
    ),
    Case(
        "ShellToolMiddleware",
        f"workspace_root = registries, env.WORD = plum, "
        f"execution_policy = {entry('HostExecutionPolicy', 'command_timeout = 20', PACKAGE)}, "
        "redaction_rules = [{ pii_type = email }]",
        [Call("shell", {"command": "echo $WORD ada@example.com"}), "done"],
        result_has("plum [REDACTED_EMAIL]"),
    ),
    *(
        Case(
            "SummarizationMiddleware",
            f"model = o3, trigger = {trigger}, keep = [messages, 1]",
            ["the gist", "done"],
            lambda asked, last: "earlier" in asked[0].last and "the gist" in str(last.chat_context),
        )
        for trigger in ("[messages, 3]", "[[messages, 3], [tokens, 999]]", "{ messages = 3 }")
    ),
    Case(
        "TodoListMiddleware",
        "system_prompt = Plan",
        [Call("write_todos", {"todos": [{"content": "pack", "status": "pending"}]}), "done"],
        lambda asked, _: "Plan" in asked[0].system and "Updated todo list" in asked[1].results[0],
    ),
    Case(
        "ToolCallLimitMiddleware",
        "tool_name = lookup, run_limit = 1",
        [LOOKUP, LOOKUP, "done"],
        lambda asked, _: "limit" in asked[2].results[0] and tools_run() == ["lookup"],
    ),
    Case(
        "ToolErrorMiddleware",
        "on_error = mine.apologise, tools = [flaky]",
        [Call("flaky"), "done"],
        result_has("Sorry: ConnectionError"),
    ),
    Case(
        "ToolRetryMiddleware",
        "tools = [flaky], retry_on = [ConnectionError], initial_delay = 0",
        [Call("flaky"), "done"],
        lambda asked, _: asked[1].results == ["up"],
    ),
    Case(
        "ToolSearchMiddleware",
        f"searchable_tools = [erase, flaky], retriever = {entry('BM25ToolRetriever', 'k = 1', PACKAGE)}",
        [Call("tool_search", {"query": "erase records"}), Call("erase"), "done"],
        lambda asked, _: (
            "erase" not in asked[0].tools and "erase" in asked[1].tools and tools_run() == ["erase"]
        ),
    ),
    Case(
        "ToolSearchMiddleware",
        "searchable_tools = [erase], loading = dispatch",
        [Call("tool_search", {"query": "erase"}), Call("call_tool", {"name": "erase"}), "done"],
        lambda asked, _: tools_run() == ["erase"],
    ),
]
FIRST_CASES = {case.name: case for case in reversed(CASES)}


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.root)


def test_every_built_in_has_a_case_known_traits_and_a_row_in_the_docs():
    classes = {each for each in vars(langchain).values() if inspect.isclass(each)}
    built_ins = {each for each in classes if issubclass(each, langchain.AgentMiddleware)}
    built_ins.remove(langchain.AgentMiddleware)
    assert {each.__name__ for each in built_ins} == FIRST_CASES.keys()
    assert built_ins == BUILT_INS.keys()
    page = (Path(__file__).parents[2] / "docs" / "shipped-middleware.md").read_text(encoding="utf-8")
    assert [name for name in FIRST_CASES if f"| `{name}` |" not in page] == []


# LangChain's shell leaves its pipes for the collector to close.
@pytest.mark.filterwarnings("ignore:unclosed file <_io.TextIOWrapper:ResourceWarning")
@pytest.mark.parametrize("case", [case for case in CASES if case.acted], ids=lambda case: case.name)
async def test_it_acts(load, endpoint, case):
    network = await desk(load, entry(case.name, case.args, PACKAGE), code=CODE)
    endpoint.script = case.script
    *_, last = [e async for e in network.stream(case.text, chat_context=conversation("earlier", "yes"))]
    assert not endpoint.unused, last
    assert case.acted(endpoint.requests, last), (endpoint.requests, last)


async def test_model_refusal_acts(load, monkeypatch):
    def refusing(request, reply, whole=completions.whole):
        body = whole(request, reply)
        body["choices"][0]["message"] = {"role": "assistant", "content": None, "refusal": "I cannot."}
        return body

    monkeypatch.setattr(completions, "whole", refusing)  # A script cannot refuse.
    network = await desk(load, entry("ModelRefusalMiddleware", "", PACKAGE))
    *_, last = [event async for event in network.stream("hello")]
    assert getattr(last, "code", None) == Code.BLOCKED, last


@pytest.mark.parametrize("name", sorted(FIRST_CASES))
async def test_a_misspelt_argument_is_an_error(load, name):
    args = FIRST_CASES[name].args
    first = re.match(r"\w*", args)[0] or "strict"
    with pytest.raises(ConfigError, match=f"argument '{first}x' is unknown"):
        await desk(load, entry(name, f"{first}x = 1\n{args}", PACKAGE), code=CODE)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("HumanInTheLoopMiddleware", "interrupt_on.erase.allowed_decisions = [aprove]", "mean 'approve'"),
        ("HumanInTheLoopMiddleware", "interrupt_on.erase.alowed_decisions = [approve]", "mean 'allowed_"),
        ("HumanInTheLoopMiddleware", "interrupt_on.erse = true", "did you mean 'erase'"),
        ("SummarizationMiddleware", "model = o3, trigger = [mesages, 3]", "did you mean 'messages'"),
        ("SummarizationMiddleware", "model = o3, trigger.mesages = 3", "did you mean 'messages'"),
        ("ToolRetryMiddleware", "retry_on = ConnectionError", "should be a list"),
        ("ToolErrorMiddleware", "on_error = mine.apologize", "did you mean 'apologise'"),
        ("ContextEditingMiddleware", "edits = [{ trigger = 1 }]", "edits"),
        ("PIIMiddleware", "pii_type = emial", "emial"),
        ("PIIMiddleware", 'pii_type = x, detector = "("', "refuses its arguments"),
        ("AutoModeMiddleware", "tools = [erase], classifier = o3", "classifier"),
    ],
)
async def test_a_wrong_value_is_an_error(load, name, args, message):
    with pytest.raises(ConfigError, match=message):
        await desk(load, entry(name, args, PACKAGE), code=CODE)


@pytest.mark.filterwarnings("ignore:unclosed file <_io.TextIOWrapper:ResourceWarning")
async def test_a_failed_turn_stops_its_shell(load, endpoint, monkeypatch):
    sessions, start = [], ShellSession.start
    monkeypatch.setattr(ShellSession, "start", lambda self: (sessions.append(self), start(self)))
    network = await desk(load, entry("ShellToolMiddleware", "workspace_root = registries", PACKAGE))
    endpoint.script = [DOWN]
    *_, last = [event async for event in network.stream("hello")]
    running = sessions[0]._process is not None
    sessions[0].stop(1)
    assert (last.type, running) == ("error", False)
