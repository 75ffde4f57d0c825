import json
from pathlib import Path

import pytest

import neuro_net.registries
from neuro_net import Network
from neuro_net.testing import Call

EXAMPLES = Path(neuro_net.registries.__file__).parent


async def chat(name, text):
    async with Network.load(EXAMPLES, network=name, store="memory://") as network:
        return await network.chat(text)


@pytest.mark.parametrize(
    ("team", "urgent", "told"),
    [
        ("billing", False, "payments. Today is 20"),
        ("workshop", True, "\nOffer a walk-in repair today."),
        ("workshop", False, "\nOffer an appointment."),
        ("front_desk", False, "You greet"),
    ],
)
async def test_triage(endpoint, team, urgent, told):
    endpoint.script = [json.dumps({"team": team, "urgent": urgent}), "We will help."]
    final = await chat("triage", "My brakes squeal.")
    assert (final.text, final.variables) == ("We will help.", {"urgent": urgent})
    assert set(final.usage.agents) == {"sort", team}
    assert told in endpoint.requests[1].system


@pytest.mark.parametrize(("rejections", "drafts"), [(0, 1), (1, 2), (9, 3)])
async def test_research(endpoint, rejections, drafts):
    written = []

    def script(request):
        if request.system.startswith("Write"):
            written.append(request)
            return f"draft {len(written)}"
        if request.system.startswith("Approve"):
            return json.dumps({"approved": len(written) > rejections, "advice": "Be fairer."})
        return "a note"

    endpoint.script = script
    final = await chat("research", "Open on Sundays?")
    assert (final.text, final.structure, final.usage.model_calls) == (f"draft {drafts}", None, 3 + 2 * drafts)
    assert written[0].last.count("a note") == 3
    assert ["Be fairer." in each.system and "draft" in each.last for each in written] == [False, True, True][
        :drafts
    ]


async def test_dinner_party(endpoint):
    sum_up = Call("calculator", {"expression": "6 * (11 + 3)"})
    endpoint.script = [
        Call("cook"),
        "Soup, 11",
        Call("sommelier"),
        "Cider, 3",
        Call("bookkeeper"),
        sum_up,
        "84",
        "Plan",
    ]
    final = await chat("dinner_party", "Dinner for six.")
    assert final.text == "Plan"
    assert endpoint.requests[5].last == "Output of cook:\nSoup, 11\n\nOutput of sommelier:\nCider, 3"
    assert "84" in endpoint.requests[6].results[0]


YAML = """
name: "Help desk"
description: "Answers with a calculator"
save_messages: true
agents:
  - name: "helper"
    agent_type: "react_agent"
    prompt_config:
      system_prompt: |
        Be exact.
    llm_config: {model: "gpt-4o", temperature: 0.1, max_tokens: 200}
    tools: ["calculator", {name: "clock", tool_type: "get_current_date_time"}]
    streaming_config: {show_output_to_user: true}
tools: []
edges:
  - {from: "__start__", to: "helper"}
  - {from: "helper", to: "__end__"}
entry_point: "helper"
"""


async def test_a_workflow_in_yaml(project, endpoint):
    project.write({"registries/desk.yaml": YAML})
    endpoint.script = ["Four."]
    async with Network.load(project.registries) as network:
        assert (await network.chat("2 + 2")).text == "Four."
    assert (endpoint.requests[0].system, endpoint.requests[0].tools) == (
        "Be exact.\n",
        ["calculator", "clock"],
    )
