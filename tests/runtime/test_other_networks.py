import json

import pytest

from neuro_net import ConfigError
from neuro_net.testing import Call

FILES = {
    "registries/vault.hocon": """
        agents = [
          { name = keeper, description = "Keeps things.", instructions = keeper, tools = [peek]
            allow.to_upstream.sly_data = [receipt, note, basket] }
          { name = peek, class = vault_tools.peek }
        ]""",
    "vault_tools.py": '''
        from neuro_net import tool

        @tool
        def peek(sly_data):
            """Say which keys are here."""
            keys = sorted(sly_data)
            sly_data.get("basket", []).append("added")
            sly_data.update(receipt=1, note=2, internal=3)
            return keys
    ''',
}


def caller(allow=""):
    return f"""agents = [{{ name = desk, instructions = desk, tools = ["/vault"]
        allow {{ to_upstream.sly_data = true\n{allow} }} }}]"""


@pytest.mark.parametrize(
    ("allow", "inside", "after"),
    [
        ("", [], {}),
        ("to_downstream.sly_data = [basket]", ["basket"], {}),
        (
            "to_downstream.sly_data { card = payment }\nfrom_downstream.sly_data = [receipt, internal]",
            ["payment"],
            {"receipt": 1},
        ),
        (
            "to_downstream.sly_data = true\nfrom_downstream.sly_data = true",
            ["basket", "card"],
            {"receipt": 1, "note": 2, "basket": ["added"]},
        ),
    ],
)
async def test_sly_data_crosses_only_as_allow_says(load, endpoint, allow, inside, after):
    sent = {"card": "4111", "basket": []}
    final = await (await load(caller(allow), FILES)).chat("hi", sly_data=sent)
    assert json.loads(endpoint.requests[2].results[0]) == inside
    assert final.sly_data == {"card": "4111", "basket": []} | after
    assert sent == {"card": "4111", "basket": []}


async def test_the_other_network_is_asked_in_json_and_counted(load, endpoint):
    endpoint.script = [Call("__vault", {"inquiry": "open?"}), "yes", "It is open."]
    final = await (await load(caller(), FILES)).chat("hi")
    assert endpoint.requests[0].body["tools"][0]["function"]["description"] == "Keeps things."
    assert endpoint.requests[1].last == '```json\n{"inquiry":"open?"}\n```'
    assert {name: share.model_calls for name, share in final.usage.agents.items()} == {
        "desk": 2,
        "/vault/keeper": 1,
    }


@pytest.mark.parametrize(("allow", "relayed"), [("", False), ("from_downstream.messages = true", True)])
async def test_its_events_are_relayed_only_when_asked_for(load, play, allow, relayed):
    turn = await play(await load(caller(allow), FILES), trace=True)
    assert (("desk", "__vault", "keeper") in {event.origin for event in turn.events}) == relayed


async def test_a_network_that_is_not_served_is_a_load_error(load):
    with pytest.raises(ConfigError, match="no network '/valt'; did you mean '/vault'"):
        await load(caller().replace("/vault", "/valt"), FILES)


async def test_an_agent_goes_on_without_a_broken_network(load, endpoint, play):
    turn = await play(await load(caller(), {"registries/vault.hocon": "agents = [{ name = a }]"}))
    assert turn.last.text == "Answer: hi"
    assert "goes on without /vault" in turn.of("progress")[0].text
