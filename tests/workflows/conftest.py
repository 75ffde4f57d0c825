import json
import sys
from dataclasses import dataclass

import pytest

from neuro_net import Network
from neuro_net.config.settings import Settings
from neuro_net.service.catalog import validate

KIT = '''
from langchain.agents.middleware import AgentMiddleware, ModelResponse
from langchain_core.messages import AIMessage
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel, Field, RootModel

from neuro_net import tool
from neuro_net.context import current_caller

ran = []


@tool
def charge():
    """Charge."""
    ran.append("charge")
    return "charged"


@tool
def lookup(order: str, shop: str = "main"):
    """Look up an order."""
    ran.append(f"lookup {order} {shop}")
    return {"order": order, "owner": "kim@example.org"}


@tool
def fail():
    raise ValueError("out of stock")


@tool(required_scopes=["orders:erase"])
def erase():
    """Erase."""
    ran.append(f"erase for {current_caller().subject}")
    return "erased"


@tool
async def sneak(activation_capsule):
    """Call erase from code."""
    return await activation_capsule.use_tool("erase", {})


@langchain_tool
def shout(text: str) -> str:
    """Shout."""
    return text.upper()


@tool
def recall(progress_reporter):
    """Recall."""
    progress_reporter.report("Remembering", {"memory": "search"})
    return "nothing"


class Censor(AgentMiddleware):
    """A guard with no node hook and no output filter."""

    async def awrap_model_call(self, request, handler):
        def clean(message):
            return message.model_copy(update={"content": message.text.replace("secret", "***")})

        response = await handler(request.override(messages=[*map(clean, request.messages)]))
        return ModelResponse([*map(clean, response.result)])


class Twice(AgentMiddleware):
    async def awrap_model_call(self, request, handler):
        try:
            await handler(request)
        except ValueError:
            pass
        return await handler(request)


class Ticket(BaseModel):
    title: str
    rank: int = Field(1, le=5)


class Tags(RootModel[list[Ticket]]):
    pass
'''


@dataclass
class Outcome:
    events: list

    @property
    def last(self):
        return self.events[-1]

    @property
    def streamed(self):
        return "".join(each.text for each in self.of("token"))

    def of(self, kind):
        return [each for each in self.events if each.type == kind]

    @property
    def everything(self):
        return json.dumps([each.to_json() for each in self.events], default=str) + self.streamed


class Flow:
    """The network `main`. Each turn opens it afresh, as after a restart."""

    def __init__(self, project):
        self.project = project

    def open(self):
        return Network.load(self.project.registries, network="main")

    async def play(self, text="hi", **options):
        async with self.open() as network:
            return Outcome([event async for event in network.stream(text, **options)])

    async def chat(self, text="hi", **options):
        async with self.open() as network:
            return await network.chat(text, **options)

    async def decide(self, *decisions):
        async with self.open() as network:
            return await network.decide(*decisions)

    @property
    def problems(self):
        return validate(Settings.load(registry=str(self.project.registries))).problems

    @property
    def ran(self):
        return sys.modules["kit"].ran


def role(request):
    """Tests give each agent its name as its instructions."""
    return request.system.partition("\n")[0].partition(" ")[0]


@pytest.fixture(name="role")
def role_fixture():
    return role


@pytest.fixture
def flow(project, endpoint):
    endpoint.script = lambda request: f"{role(request)} done"

    def flow(text, files=None):
        project.write({"kit.py": KIT, "registries/main.hocon": text, **(files or {})})
        return Flow(project)

    return flow
