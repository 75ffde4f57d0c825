import json
import sys
from pathlib import Path

import pytest
from langchain.agents.middleware import AgentMiddleware, PIIMiddleware, ToolRetryMiddleware

import neuro_net.registries
from neuro_net import ConfigError, Network, NetworkBuilder, Use
from neuro_net.config.network import parse_network
from neuro_net.config.settings import Settings
from neuro_net.events import Decision
from neuro_net.service import validate
from neuro_net.testing import Call


class Till:
    def __init__(self):
        self.sums = []

    def add(self, first: int, second: int = 1) -> int:
        """Add."""
        self.sums.append(first + second)
        return self.sums[-1]


class Notes(AgentMiddleware):
    def __init__(self, till, sly_data):
        till.sums.append(sly_data["who"])


def test_the_builder_makes_the_same_spec_as_a_file():
    built = NetworkBuilder("n", model="gpt-4o", max_steps=9).agent("a", "A.", tools=["b"], command="Go.")
    built.agent("b", "B.", description="Bee.", model={"temperature": 0})
    agents = [
        {"name": "a", "instructions": "A.", "tools": ["b"], "command": "Go."},
        {"name": "b", "instructions": "B.", "description": "Bee.", "llm_config": {"temperature": 0}},
    ]
    written = parse_network("n", {"llm_config": {"model_name": "gpt-4o"}, "max_steps": 9, "agents": agents})
    assert built.load().spec == written.spec


async def test_tools_middleware_and_hooks_are_plain_python(endpoint):
    till = Till()

    async def shout(text, variables):
        variables["asked"] = text
        return text.upper()

    middleware = [
        Use(Notes, till=till),
        Use(PIIMiddleware, pii_type="email"),
        Use(ToolRetryMiddleware, retry_on=(KeyError,)),
    ]
    builder = NetworkBuilder("sums", middleware=middleware)
    builder.agent("desk", "Add.", tools=[till.add], on_prompt=shout, on_response=lambda text: f"{text}!")
    endpoint.script = [Call("add", {"first": 2}), "Three"]
    async with Network.load(builder, store="memory://") as network:
        final = await network.chat("add, says a@b.org", sly_data={"who": "kim"})
    assert (final.text, till.sums) == ("Three!", ["kim", 3])
    assert endpoint.requests[0].last.startswith("ADD, SAYS [REDACTED_EMAIL]")
    assert list(final.variables) == ["asked"]


def test_a_problem_names_the_line_of_python():
    builder = NetworkBuilder("n")
    builder.agent("a", "A.", tools=["bee"])
    line = sys._getframe().f_lineno - 1
    with pytest.raises(ConfigError, match=rf"test_builder.py:{line}: agent 'a': unknown tool 'bee'"):
        Network.load(builder)


async def test_a_files_declared_tool_is_bound_in_code(project, endpoint):
    text = "agents = [{ name = a, instructions = a, tools = [sum] }, { name = sum, description = Sums }]"
    project.write({"registries/sums.hocon": text})
    builder = NetworkBuilder.from_file(project.registries / "sums.hocon")
    with pytest.raises(ConfigError, match="did you mean 'sum'"):
        builder.bind("summ", Till().add)
    async with Network.load(builder.bind("sum", Till().add)) as network:
        assert (await network.chat("hi")).text == "Answer: 2"


def test_a_python_network_that_fails_to_import_is_reported_and_skipped(project):
    good = "from neuro_net import NetworkBuilder\nnetwork = NetworkBuilder('x').agent('a', 'A.')"
    files = {"good": good, "raises": "\nimport absent_library", "typo": "\n\nnetwork = (", "empty": "x = 1"}
    project.write({f"registries/{name}.py": text for name, text in files.items()})
    project.write({"registries/manifest.json": json.dumps({f"{name}.py": True for name in files})})
    report = validate(Settings(registry=str(project.registries)))
    assert report.networks == ["good"]
    assert [(each.file.stem, each.line) for each in report.problems] == [
        ("raises", 2),
        ("typo", 3),
        ("empty", 1),
    ]
    assert "absent_library" in report.problems[0].message


GRAPH = '''"""Echoes."""
from langgraph.graph import START, MessagesState, StateGraph

graph = StateGraph(MessagesState)
graph.add_node("echo", lambda state: {"messages": [("ai", f"Echo: {state['messages'][-1].text}")]})
graph.add_edge(START, "echo")
'''


async def test_a_langgraph_graph_is_served_from_a_manifest(project):
    project.write({"registries/echo.py": GRAPH, "registries/manifest.hocon": '"echo.py" = true'})
    async with Network.load(project.registries) as network:
        assert (await network.chat("hi")).text == "Echo: hi"


async def test_the_hotel_books_a_room_once_after_approval(endpoint):
    def script(request):
        if request.results:
            return request.results[0]
        booking = Call("book", {"room": "suite", "arrival": "2027-05-01"})
        return booking if "book" in request.tools else Call("bookings", {"inquiry": request.last})

    endpoint.script = script
    hotel = Path(neuro_net.registries.__file__).with_name("hotel.py")
    async with Network.load(hotel, store="memory://") as network:
        answers = []
        for _ in range(2):
            (approval,) = (await network.chat("The suite, on card 4111 1111 1111 1111.")).approvals
            answers.append((await network.decide(Decision(approval.id))).text)
    assert answers[0] == "Booked.\n\nYour reference: SUITE-20270501"
    assert "the suite is taken on 2027-05-01" in answers[1]
    assert "4111 1111" not in repr(endpoint.requests)
