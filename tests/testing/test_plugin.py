import subprocess
import sys

import pytest
from langchain.agents.middleware import AgentMiddleware, PIIMiddleware

from neuro_net import ConfigError, TurnError, Use
from neuro_net.errors import Code
from neuro_net.testing import Call, Reply
from neuro_net.testing.plugin import run_middleware_fixture  # noqa: F401 - as the entry point would


def contact(name: str) -> str:
    """Find an address."""
    return f"{name}@example.com"


def test_it_shows_what_the_model_was_sent_and_the_events(run_middleware):
    guard = Use(PIIMiddleware, pii_type="email", apply_to_tool_results=True)
    trial = run_middleware(guard, "Who?", tools=[contact], script=[Call("contact", {"name": "kim"}), "Kim."])
    assert trial.requests[1].results == ["[REDACTED_EMAIL]"]
    assert trial.final.text == "Kim."
    assert "changed" in [event.effect for event in trial.events if event.type == "middleware"]


class Asks(AgentMiddleware):
    def __init__(self, activation_capsule, sly_data):
        self.model, self.sly_data = activation_capsule.create_chat_model({"model_name": "gpt-5.2"}), sly_data

    async def abefore_agent(self, state, runtime):
        self.sly_data["verdict"] = (await self.model.ainvoke(f"Is {self.sly_data['user']} fine?")).text


async def test_the_middleware_s_own_model_follows_the_script_too(run_middleware):
    trial = run_middleware(Asks, script=["yes", "Hi."], sly_data={"user": "kim"})
    assert trial.requests[0].last == "Is kim fine?"
    assert trial.final.sly_data["verdict"] == "yes"


def test_a_wrong_argument_fails_as_at_load(run_middleware):
    with pytest.raises(ConfigError, match="pii_typo"):
        run_middleware(Use(PIIMiddleware, pii_typo="email"))


def test_a_cut_stream_is_a_failure(run_middleware):
    trial = run_middleware([], script=[Reply("half a", cut=True)])
    assert trial.error.code is Code.MODEL_ERROR
    with pytest.raises(TurnError, match=r"finish|cut"):
        trial.final  # noqa: B018


def test_loading_the_plugin_imports_no_library():
    code = "import pytest, sys; old = {*sys.modules}; import neuro_net.testing.plugin; "
    code += "print(*sys.modules.keys() - old)"
    added = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True)
    assert set(added.stdout.split()) == {"neuro_net", "neuro_net.testing", "neuro_net.testing.plugin"}
