import pytest

from neuro_net import TurnError
from neuro_net.events import Decision
from neuro_net.testing import Call


def team(boss="", north="", top=""):
    return f"""{top}
    agents = [
      {{ name = north, instructions = north, {north} }}
      {{ name = boss, instructions = boss, supervised_agents = [north, south], {boss} }}
      {{ name = south, description = South, instructions = south }}
    ]"""


def said(request):
    return [each["content"] for each in request.messages[1:]]


async def test_workers_see_the_conversation_and_report_back(flow, endpoint):
    endpoint.script = [
        "Hello.",
        Call("north"),
        "cold",
        Call("south", {"inquiry": "compare"}),
        "warm",
        "Go south.",
    ]
    main = flow(team())
    turn = await main.play("where?", chat_context=(await main.chat("hi")).chat_context)
    assert said(endpoint.requests[2]) == ["hi", "Hello.", "where?"]
    assert said(endpoint.requests[4])[3:] == ["Output of north:\ncold\n\nYour task, from boss: compare"]
    assert (turn.streamed, turn.last.text) == ("Go south.", "Go south.")


async def test_a_worker_answers_the_user(flow, endpoint):
    endpoint.script = [Call("north"), "It is cold."]
    turn = await flow(team("return_to_supervisor = false")).play()
    assert (turn.streamed, turn.last.text, turn.last.usage.model_calls) == ("It is cold.", "It is cold.", 2)
    assert {each.origin for each in turn.of("token")} == {("boss", "north")}
    assert turn.last.chat_context["messages"][-1] == {"role": "assistant", "text": "It is cold."}


@pytest.mark.parametrize("north", ["", "streaming_config.show_output_to_user = true"])
@pytest.mark.parametrize(
    "guard",
    ["kit.Censor", "neuro_net.middleware.RedactionMiddleware, args.types = [{ name = x, pattern = secret }]"],
)
async def test_the_supervisors_guard_stands_between_worker_and_user(flow, endpoint, guard, north):
    endpoint.script = [Call("north"), "the secret is out"]
    main = flow(team(f"return_to_supervisor = false, middleware = [{{ class = {guard} }}]", north))
    turn = await main.play("my secret")
    assert "secret" not in str(said(endpoint.requests[1])) + turn.streamed + turn.last.text
    assert turn.streamed == turn.last.text


async def test_a_worker_that_waited_for_approval_sees_what_the_guard_let_through(flow, endpoint):
    endpoint.script = [Call("north"), "cold", "done"]
    main = flow(team("middleware = [{ class = kit.Censor }]", "hitl_config.requires_human_approval = true"))
    (approval,) = (await main.chat("my secret")).approvals
    assert (await main.decide(Decision(approval.id))).text == "done"
    assert said(endpoint.requests[1]) == ["my ***"]


async def test_a_workers_structure_is_the_answers(flow, endpoint):
    endpoint.script = [Call("north"), '{"degrees": -3}']
    final = await flow(team("return_to_supervisor = false", "structured_output.schema.degrees = int")).chat()
    assert final.structure == {"degrees": -3}


async def test_handoffs_are_bounded(flow, endpoint, role):
    main = flow(team("max_handoffs = 2"))
    endpoint.script = lambda r: Call("north") if r.tools and r.body.get("tool_choice") != "none" else "enough"
    assert (await main.chat()).usage.agents["north"].model_calls == 2
    endpoint.script = lambda request: Call("north") if request.tools else "cold"
    with pytest.raises(TurnError, match="more than 2 handoffs"):
        await main.chat()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            team().replace("[north, south]", "[north, south, suth]"),
            "unknown agent 'suth' in 'supervised_agents'",
        ),
        (team("agent_type = react_agent"), "is a supervisor"),
        (team(north="agent_type = supervisor"), "needs 'supervised_agents'"),
        ("architecture = supervisor, agents = [{ name = a, instructions = a }]", "needs 'supervised_agents'"),
    ],
)
def test_a_fault_is_one_error(flow, text, words):
    (problem,) = flow(text).problems
    assert words in problem.message
