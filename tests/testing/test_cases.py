"""Cases, run as `neuro-net test` runs them."""

import asyncio
import os
import random
import uuid

import pytest

from neuro_net.config.settings import Settings
from neuro_net.errors import ConfigError
from neuro_net.testing import Call, Reply
from neuro_net.testing.cases.reading import find_cases
from neuro_net.testing.cases.runner import run_cases

NETWORK = """
llm_config { model_name = "gpt-5.2", max_retries = 0 }
agents = [
  { name = desk, instructions = "Help the customer.", tools = [clerk, card, ticket, refund]
    structure_formats = json, allow.to_upstream.sly_data = true, middleware = ${?stack} }
  { name = clerk, description = "Knows.", instructions = "Look it up.", tools = [card] }
  { name = card, class = shop.card }
  { name = ticket, class = shop.ticket }
  { name = refund, class = shop.refund, hitl_config.requires_human_approval = true }
]
"""
SHOP = '''
import datetime, secrets, uuid
from neuro_net import tool

@tool
def card(sly_data) -> dict:
    """Tell the card."""
    sly_data["visits"] = sly_data.get("visits", 0) + 1
    return {"card": sly_data.get("card")}

@tool
def ticket(sly_data) -> str:
    """Open a ticket."""
    sly_data["ticket"] = "T" + secrets.token_hex(8)
    return f"{sly_data['ticket']} {uuid.uuid4()} {datetime.datetime.now()} #{secrets.randbelow(10**9)}"

@tool
def refund() -> str:
    """Refund."""
    return "Refunded."
'''
GUARDS = """
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage, get_buffer_string
from pydantic import BaseModel

class Block(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        return ToolMessage("No.", tool_call_id=request.tool_call["id"])

class Mood(BaseModel):
    mood: str

class Reads(AgentMiddleware):
    def __init__(self, activation_capsule, sly_data):
        self.capsule, self.sly_data = activation_capsule, sly_data

    def after_agent(self, state, runtime):
        model = self.capsule.create_chat_model({"model_name": "gpt-5.2"})
        quoted = get_buffer_string(state["messages"])
        self.sly_data["mood"] = model.with_structured_output(Mood).invoke(quoted).mood
        self.capsule.after_turn(lambda: model.ainvoke("Remember this."))
"""


class Suite:
    def __init__(self, project):
        self.project = project
        self.recording = project.root / "tests/case.recording.yaml"
        self.network()

    def network(self, stack="", text=NETWORK):
        files = {"coded_tools/shop.py": SHOP, "middleware/guards.py": GUARDS}
        self.project.write({"registries/desk.hocon": f"stack = [{stack}]{text}", **files})

    def case(self, *interactions, top=""):
        listed = "".join(f"{{ {each} }}\n" for each in interactions)
        self.project.write(
            {"tests/case.hocon": f"agent = desk, {top}\ninteractions = [\n{listed}]".replace(", \n", "\n")}
        )

    async def run(self, mode="replay", jobs=4):
        root = self.project.root
        settings = Settings(registry=str(self.project.registries), store="memory://", reload=False)
        files = find_cases([root / "tests"], root)
        (result,) = await run_cases(files, settings, mode=mode, jobs=jobs, judge=None, report=lambda _: None)
        return result

    async def faults(self, mode="replay"):
        """Replay has no key."""
        key = os.environ.pop("OPENAI_API_KEY") if mode == "replay" else None
        result = await self.run(mode)
        os.environ.update({"OPENAI_API_KEY": key} if key else {})
        assert (result.outcome == "passed") == (not result.problems)
        return [problem.message for problem in result.problems]


@pytest.fixture
def suite(project, endpoint):
    return Suite(project)


ANSWER = (
    r"""script = ["It is 42. ```json\n{\"cost\": 3.0, \"ok\": true, \"value\": {\"tags\": [\"a\"]}}\n```"]"""
)


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ('text.keywords = [42, "It"]', None),
        ("text.keywords = [42, it]", 'text should contain "it", but is "It is 42."'),
        ("text.not_keywords = 42", 'text should not contain "42"'),
        ('text.value = "It is 42."', None),
        ("structure.cost { value = 3, not_value = 4, greater = 2, less = 4, not_greater = 3 }", None),
        ("structure.cost.greater = 4", "structure.cost should be greater than 4, but is 3.0"),
        ("structure.cost.less = 2", "should be less than 2"),
        ("structure.ok.value = 1", "should be 1, but is true"),
        ("structure.value.tags.keywords = a", None),
        ("structure.cots.not_value = 1", "the response has no structure.cots; did you mean 'cost'?"),
        ("text.not_greater = 1", "should be a number"),
        ("error.not_keywords = x", "the response has no error"),
        ('prompts { keywords = "Help the customer.", not_keywords = "42" }', None),
        ("prompts.not_keywords = Hi", 'prompts should not contain "Hi"'),
        ("tools.not_ran = card", None),
        ("tools.ran = card", 'tools should include "card", but is []'),
        ("tools.not_ran = crad", "there is no tool 'crad'; did you mean 'card'?"),
    ],
)
async def test_checks(suite, check, fault):
    suite.case(f"text = Hi, response {{ {check} }}", top=ANSWER)
    faults = await suite.faults()
    assert [fault in each for each in faults] == [True] if fault else not faults, faults


@pytest.mark.parametrize(
    ("interaction", "top", "line", "message"),
    [
        ("text = a, response.text.keyword = b", "", 3, "unknown check 'keyword' in 'text'; did you mean"),
        ("text = a, response.structure.cost = 3", "", 3, "unknown check 'cost'"),
        ("text = a, response.text.keywords = []", "", 3, "checks nothing"),
        ("text = a, response.text {}", "", 3, "should be an object of checks"),
        ("text = a, response.text.less = few", "", 3, "should be a number"),
        ("text = a, response.txt.value = b", "", 3, "unknown key 'txt'"),
        ("text = a, respones.text.value = b", "", 3, "did you mean 'response'"),
        ("response.text.value = b", "", 3, "either 'text' or 'approve'"),
        ("text = a", "colour = red", 1, "unknown key 'colour'"),
        ("text = a", 'success_ratio = "3/2"', 1, 'should be "k/n"'),
        ("text = a", "connections = [ftp]", 1, "'connections' should be"),
        ("text = a", 'varies = "("', 1, "not a regular expression"),
        ("text = a", "script = [{ call = [] }]", 1, "did you mean 'calls'"),
        ("text = a, response.text.gist = b", "script = [a]", 3, "needs a real model"),
        ("text = a", "agent = dsek", 1, "there is no network 'dsek'; did you mean 'desk'?"),
    ],
)
async def test_a_mistake_is_reported_with_its_line(suite, interaction, top, line, message):
    suite.case(interaction, top=top)
    result = await suite.run()
    (problem,) = result.problems
    assert (result.outcome, problem.file.name, problem.line) == ("broken", "case.hocon", line)
    assert message in problem.message


def test_only_cases_are_taken_from_a_folder(project):
    project.write(
        {
            "tests/a.hocon": 'include "common.hocon"\nask = Hi\ninteractions = [{ text = ${ask} }]',
            "tests/common.hocon": "agent = desk, connections = [http, direct], use_direct = true",
            "tests/deep/b.yaml": "agent: desk\ninteractions: [{text: Hi, chat_filter: MAXIMAL}]",
            "tests/data.json": "[1]",
            "tests/torn.hocon": "interactions = [",
        }
    )
    files = find_cases([project.root / "tests"], project.root)
    assert {file.path.name: bool(file.case) for file in files} == {
        "a.hocon": True,
        "b.yaml": True,
        "torn.hocon": False,
    }
    with pytest.raises(ConfigError, match="no test cases"):
        find_cases([project.registries], project.root)


async def test_context_and_sly_data_go_on_until_they_are_dropped(suite):
    suite.case(
        "text = first, sly_data.visits = 5, response.sly_data.visits.value = 6",
        "text = second, continue_conversation = false, "
        "response { prompts.keywords = first, sly_data.visits.value = 7 }",
        "text = third, sly_data {}, response { prompts.not_keywords = first, sly_data.visits.value = 1 }",
        top="script = [" + "{ calls = [{ name = card }] }, Done, " * 3 + "]",
    )
    assert not await suite.faults()


async def test_a_tool_has_not_run_while_it_waits_or_when_it_is_blocked(suite):
    script = "script = [{ calls = [{ name = refund }] }, Done]"
    suite.case(
        "text = Hi, response.tools.not_ran = refund",
        "approve = true, response.tools.ran = refund",
        top=script,
    )
    assert not await suite.faults()
    suite.network("{ class = middleware.guards.Block }")
    suite.case("text = Hi, response.tools.not_ran = card", top=script.replace("refund", "card"))
    assert not await suite.faults()


async def test_a_tool_that_is_hidden_from_the_user_has_still_run(suite):
    suite.network(
        text=NETWORK.replace("name = desk,", "name = desk, streaming_config.show_tool_to_user = false,")
    )
    suite.case(
        "text = Hi, response.tools.not_ran = card", top="script = [{ calls = [{ name = card }] }, Done]"
    )
    assert await suite.faults() == ['tools should not include "card", but is ["card"]']


async def test_jobs_also_bounds_the_runs_of_one_case(suite, endpoint):
    async def script(request):
        before = len(endpoint.requests)
        await asyncio.sleep(0.05)
        return "alone" if len(endpoint.requests) == before else "together"

    endpoint.script = script
    suite.case("text = Hi, response.text.value = alone", top='success_ratio = "3/3"')
    assert (await suite.run("live", jobs=1)).outcome == "passed"


async def test_a_failed_turn_fails_the_case_unless_it_is_expected(suite):
    suite.network(
        "{ class = neuro_net.middleware.RedactionMiddleware, args { types = [email], strategy = block } }"
    )
    suite.case('text = "I am kim@example.com"', top="script = []")
    assert "the turn failed with blocked" in (await suite.faults())[0]
    suite.case('text = "I am kim@example.com", response.error.keywords = blocked', top="script = []")
    assert not await suite.faults()


async def test_timeouts(suite, endpoint):
    endpoint.script = lambda _: Reply("Late.", delay=30)
    suite.case("text = Hi", top="timeout_in_seconds = 0.1")
    assert await suite.faults("record") == ["the case took more than 0.1 s, its timeout_in_seconds"]
    suite.case("text = Hi, timeout_in_seconds = 0.1")
    assert "timeout" in (await suite.faults("record"))[0]
    assert not suite.recording.exists()


async def test_each_run_of_a_success_ratio_is_recorded(suite, endpoint):
    endpoint.script = ["good", "bad", "good"]
    suite.case("text = Hi, response.text.value = good", top='success_ratio = "2/3"')
    assert not await suite.faults("record")
    assert (await suite.run()).note == "2 of 3 runs passed, 2 needed"
    suite.case("text = Hi, response.text.value = good", top='success_ratio = "3/3"')
    assert await suite.faults() == ['text should be "good", but is "bad"']


async def test_parallel_agents_replay_in_any_order(suite, endpoint):
    chance = random.Random(1)

    def model(request):
        delay = chance.random() / 20
        if request.results:
            return Reply(f"{uuid.uuid4().hex[:8]} {len(request.results)}", delay=delay)
        calls = [Call("clerk", {"inquiry": "Same."})] * 6 if "customer" in request.system else [Call("card")]
        return Reply(calls=calls, delay=delay)

    endpoint.script = model
    suite.case('text = Hi, response { text.keywords = " 6", tools.ran = [clerk, card] }')
    assert not await suite.faults("record")
    asked = len(endpoint.requests)
    for _ in range(3):
        assert not await suite.faults()
    assert len(endpoint.requests) == asked


async def test_a_recording_holds_no_key_and_no_sly_data(suite, endpoint):
    def model(request):
        if not request.results:
            return [Call("card"), Call("ticket")]
        key = request.headers["authorization"]
        return f"Card 4111222233334444, or 4111-2222-3333-4444. {request.results[1]} {key}"

    endpoint.script = model
    interaction = 'text = Hi, sly_data.card = "%s", response.text.keywords = "%s"'
    top = r'varies = "#\\d+"'
    suite.case(interaction % ("4111222233334444", "4111-2222-3333-4444"), top=top)
    assert not await suite.faults("record")
    text = suite.recording.read_text(encoding="utf-8")
    ticket = endpoint.requests[-1].results[1].split()[0]
    assert not [each for each in ("4111", "3333", ticket, os.environ["OPENAI_API_KEY"]) if each in text]
    assert "Card ⟦sly_data.card⟧, or ⟦sly_data.card|xxxx-xxxx-xxxx-xxxx⟧." in text
    assert not await suite.faults()
    suite.case(interaction % ("5000600070008000", "5000-6000-7000-8000"), top=top)
    assert not await suite.faults()


async def test_a_changed_prompt_is_shown(suite, endpoint):
    endpoint.script = [Call("clerk", {"inquiry": "Why?"}), "Because.", "Done."]
    suite.case("text = Hi")
    assert "no recording yet" in (await suite.faults())[0]
    assert not await suite.faults("record")
    suite.network(text=NETWORK.replace("Look it up.", "Guess."))
    (fault,) = await suite.faults()
    assert fault.splitlines() == [
        "the prompt of desk.clerk has changed since it was recorded:",
        "    [system]",
        "  - Look it up.",
        "  + Guess.",
        "    [user]",
        "If that is meant, run with --record.",
    ]


async def test_calls_that_come_or_go_do_not_fit(suite, endpoint):
    endpoint.script = ["One.", "Two."]
    suite.case("text = a", "text = b")
    assert not await suite.faults("record")
    suite.case("text = a")
    assert "were not made" in (await suite.faults())[0]
    suite.case("text = a", "text = b", "text = c")
    assert "not in the recording" in (await suite.faults())[0]


async def test_a_failed_recording_leaves_the_old_one(suite, endpoint):
    endpoint.script = ["Fine.", Reply(status=401), "Other."]
    suite.case("text = Hi")
    assert not await suite.faults("record")
    before = suite.recording.read_bytes()
    assert (await suite.run("record")).note == "not recorded"
    assert not await suite.faults("live")
    assert suite.recording.read_bytes() == before
    suite.recording.write_bytes(before + b"<<<<<<< HEAD\n")
    assert "the recording cannot be read" in (await suite.faults())[0]


@pytest.mark.parametrize(
    ("verdict", "fault"),
    [("**Yes**, it does.", "should not meet"), ("No.", "should meet"), ("Nothing to say.", "neither")],
)
async def test_a_gist_is_judged_once(suite, endpoint, verdict, fault):
    endpoint.script = ["Hello!", verdict, verdict]
    suite.case('text = Hi, response.text { gist = "A greeting", not_gist = "A greeting" }')
    recorded = await suite.faults("record")
    assert len(recorded) == 1
    assert fault in recorded[0]
    assert "A greeting" in endpoint.requests[1].last
    assert await suite.faults() == recorded


async def test_the_calls_of_middleware_are_recorded_too(suite, endpoint):
    endpoint.script = [Call("card"), "Done.", '{"mood": "calm"}', "Noted."]
    suite.network("{ class = middleware.guards.Reads }")
    suite.case('text = Hi, response { sly_data.mood.value = calm, prompts.keywords = "Remember this." }')
    assert not await suite.faults("record")
    assert not await suite.faults()
    assert len(endpoint.requests) == 4


async def test_a_replay_spends_the_budget_and_repeats_failures(suite, endpoint):
    endpoint.script = [Reply(status=500), Call("card"), "Done."]
    retry = "{ class = langchain.agents.middleware.ModelRetryMiddleware, args.initial_delay = 0 }"
    suite.network(f"{{ class = neuro_net.middleware.BudgetMiddleware, args.max_tokens = 20 }}, {retry}")
    suite.case("text = Hi, response.error.keywords = budget_exceeded")
    assert not await suite.faults("record")
    assert not await suite.faults()


WORKFLOW = """
llm_config { model_name = "gpt-5.2" }
agents = [
  { name = sort, instructions = "Sort. Today is {{ date.today }}.", structured_output.schema { team = str } }
  { name = north, instructions = "North." }
  { name = south, instructions = "South." }
  { name = merge, instructions = "Merge." }
  { name = redo, instructions = "Redo." }
]
edges = [
  { from = START, to = sort }, { from = sort, to = [north, south] }, { from = [north, south], to = merge }
  { from = merge, condition = "Is it good?", possible_outputs = [redo, END] }, { from = redo, to = END }
]
"""


async def test_a_workflow_replays(suite, endpoint):
    def model(request):
        if request.system.startswith("Sort"):
            return '{"team": "sales"}'
        return Reply(
            "redo" if "Is it good?" in str(request.messages) else request.system,
            delay=0.2 * ("North" in request.system),
        )

    endpoint.script = model
    suite.network(text=WORKFLOW)
    suite.case('text = Hi, response { text.value = "Redo.", tools.ran = [north, south, redo] }')
    assert not await suite.faults("record")
    assert "Today is ⟦varies~1⟧." in suite.recording.read_text(encoding="utf-8")
    assert not await suite.faults()
