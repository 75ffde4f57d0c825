import json
import logging
import sys

import pytest

from neuro_net import ConfigError
from neuro_net.testing import Call

TOOLS = '''
import datetime, sys, threading
from typing import Literal

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool as langchain_tool
from pydantic import BaseModel

from neuro_net import CodedTool, tool

runs = []


class Echo(CodedTool):
    async def async_invoke(self, args, sly_data):
        await args["progress_reporter"].async_report_progress({"done": 0.5}, "halfway")
        sly_data["seen"] = sly_data.get("who")
        return {name: value for name, value in args.items() if name != "progress_reporter"}


class Blocking(CodedTool):
    def invoke(self, args, sly_data):
        return threading.current_thread() is threading.main_thread()


class Either(Blocking):
    async def async_invoke(self, args, sly_data):
        raise NotImplementedError


class Halfway(CodedTool):
    async def async_invoke(self, args, sly_data):
        runs.append("async")
        self.unfinished()

    def unfinished(self):
        raise NotImplementedError("later")

    def invoke(self, args, sly_data):
        runs.append("sync")


class Seat(BaseModel):
    row: int


@tool
def book(
    day: datetime.date, seat: Seat, sly_data, progress_reporter, airline: str, cabin: Literal["a", "b"] = "a"
):
    """Book a flight.

    Args:
        day: When to fly.
    """
    progress_reporter.report("booking")
    return {"day": day, "row": seat.row, "cabin": cabin, "airline": airline, "who": sly_data["who"]}


@tool
async def fail(how: str, sly_data):
    """Fail."""
    if how == "exit":
        sys.exit(3)
    token = sly_data.pop("auth")["token"]
    raise RuntimeError(f"{token!r} refused by postgres://desk:hunter2@db/x with sk-test-0123456789")


@tool
def exhausted():
    """Run dry."""
    return next(iter(()))


@tool
async def delegate(activation_capsule):
    """Ask the helper."""
    return await activation_capsule.use_tool("helper", {"inquiry": "from code"})


@langchain_tool
def double(number: int, runtime: ToolRuntime) -> int:
    """Double a number."""
    return number * 2 + len(runtime.state["messages"])


@langchain_tool(return_direct=True)
def sign_off() -> str:
    """End the turn."""
    return "Signed off."


class Greeter(BaseTool):
    name: str = "greeter"
    description: str = "Greets."
    greeting: str

    def _run(self, who: str) -> str:
        return f"{self.greeting}, {who}"


def plain():
    """Not marked."""
'''

ECHO = """class = kit.Echo, description = Echo, args { fixed = file, size = 9 }
  function.parameters { type = object, properties { size { type = int }, note { type = string } } }"""


@pytest.fixture
def with_tool(load):
    def with_tool(node, more=""):
        agent = "{ name = desk, instructions = desk, tools = [it], allow.to_upstream.sly_data = [seen] }"
        return load(f"agents = [{agent}\n{{ name = it, {node} }}\n{more}]", {"kit.py": TOOLS})

    return with_tool


@pytest.fixture
def result_of(with_tool, endpoint):
    async def result_of(node, args=None, **options):
        endpoint.script = [Call("it", args or {}), "done"]
        assert (await (await with_tool(node)).chat("hi", **options)).text == "done"
        return endpoint.requests[-1].results[0]

    return result_of


async def test_a_coded_tool_gets_its_arguments_and_sly_data(with_tool, endpoint, play):
    endpoint.script = [Call("it", {"size": 1, "origin_str": "forged"}), "done"]
    turn = await play(await with_tool(ECHO), sly_data={"who": "kim", "secret": "s"})
    assert json.loads(endpoint.requests[-1].results[0]) == {
        "size": 9,
        "note": None,
        "fixed": "file",
        "origin": [{"tool": "desk", "instantiation_index": 1}, {"tool": "it", "instantiation_index": 1}],
        "origin_str": "desk.it",
    }
    assert turn.last.sly_data == {"seen": "kim"}
    assert [(e.origin, e.text, e.structure) for e in turn.of("progress")] == [
        (("desk", "it"), "halfway", {"done": 0.5})
    ]


@pytest.mark.parametrize("name", ["Blocking", "Either"])
async def test_a_sync_tool_runs_off_the_event_loop(result_of, name):
    assert await result_of(f"class = kit.{name}, description = Blocks") == "false"


async def test_a_tool_that_has_begun_is_not_run_again_in_its_other_form(result_of):
    assert "NotImplementedError: later" in await result_of("class = kit.Halfway, description = Half")
    assert sys.modules["kit"].runs == ["async"]


async def test_a_function_is_described_by_its_hints_and_docstring(result_of, endpoint):
    args = {"day": "2027-03-01", "seat": {"row": "4"}, "sly_data": {"who": "forged"}, "airline": "forged"}
    result = await result_of("class = kit.book, args.airline = Kestrel", args, sly_data={"who": "kim"})
    assert json.loads(result) == {
        "day": "2027-03-01",
        "row": 4,
        "cabin": "a",
        "airline": "Kestrel",
        "who": "kim",
    }
    offered = endpoint.requests[0].body["tools"][0]["function"]
    properties = offered["parameters"]["properties"]
    assert (offered["description"], list(properties)) == ("Book a flight.", ["day", "seat", "cabin"])
    assert properties["day"]["description"] == "When to fly."
    assert (properties["cabin"]["enum"], properties["cabin"]["default"]) == (["a", "b"], "a")


async def test_a_function_refuses_arguments_that_do_not_fit(result_of):
    result = await result_of("class = kit.book, args.airline = K", {"day": "soon", "seat": {"row": 1}})
    assert json.loads(result)["error"].startswith("Invalid arguments: day:")


async def test_an_exception_reaches_the_model_masked(result_of, caplog):
    caplog.set_level(logging.DEBUG, "neuro_net")
    result = await result_of(
        "class = kit.fail", {"how": "raise"}, sly_data={"auth": {"token": "it's\nsecret"}}
    )
    assert json.loads(result) == {"error": 'RuntimeError: "***" refused by postgres://desk:***@db/x with ***'}
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(("name", "args"), [("fail", {"how": "exit"}), ("exhausted", {})])
async def test_an_unusual_exception_is_a_result_too(result_of, name, args):
    assert "error" in json.loads(await result_of(f"class = kit.{name}", args))


async def test_langchain_tools_work_as_instances_and_as_classes(result_of, endpoint):
    assert await result_of("class = kit.double", {"number": 20}) == "42"
    assert await result_of("class = kit.Greeter, args.greeting = Hej", {"who": "Kim"}) == "Hej, Kim"
    assert endpoint.requests[-1].tools == ["it"]


async def test_a_return_direct_tool_gives_the_answer(with_tool, endpoint, play):
    endpoint.script = [Call("it")]
    turn = await play(await with_tool("class = kit.sign_off"))
    assert turn.tokens == [turn.last.text] == ["Signed off."]


async def test_a_tool_can_call_an_agent(with_tool, endpoint):
    helper = "{ name = helper, description = Helps, instructions = helper }"
    network = await with_tool("class = kit.delegate, args.tools = [helper]", helper)
    final = await network.chat("hi")
    assert final.text == "Answer: Answer: The inquiry is 'from code'."
    assert final.usage.agents["helper"].model_calls == 1


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("class = kit.Ecko, description = x", "did you mean 'Echo'"),
        ("class = kit.plain", "is not a CodedTool subclass, a function under @tool or a LangChain tool"),
        ("class = kit.Echo", "needs a `description`"),
        ("class = kit.book, args.airlin = K", "did you mean 'airline'"),
        ("class = kit.Greeter", "greeting"),
        ("class = broken.Tool, description = x", r"No module named 'absent_library' \(at .*broken.py:1\)"),
    ],
)
async def test_a_tool_that_cannot_work_stops_the_load(with_tool, project, node, message):
    project.write({"broken.py": "import absent_library"})
    with pytest.raises(ConfigError, match=rf"(?s)main.hocon:2: .*{message}"):
        await with_tool(node)
