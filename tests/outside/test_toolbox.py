import json
import random
import sys
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import pytest

from neuro_net import ConfigError
from neuro_net.testing import Call
from neuro_net.toolbox.calculator import calculator

FILES = {
    "toolbox.hocon": """
        greet {
          class = kit.Greet, description = "Greets.", display_as = coded_tool
          parameters { type = object, properties { times { type = int } }, required = [times, stray] }
        }
        lookup { class = kit.Lookup, args { api { class = kit.Api, args { host = a, port = 1 } } } }
        tickets { class = kit.Tickets, args { ticket_api_wrapper { class = kit.Api, args { host = t } } } }
        absent { class = not_installed.Search, description = "Searches.", parameters = broken }
        classless { description = "Nothing." }
        web_search { class = kit.Greet, description = "Ours." }
        calculator { description = "Does sums." }
    """,
    "kit.py": """
        from langchain_core.tools import BaseTool, BaseToolkit
        from pydantic import BaseModel
        from neuro_net import CodedTool

        class Greet(CodedTool):
            def invoke(self, args, sly_data):
                return args.get("word", "hi") * args.get("times", 1) + args.get("region", "")

        class Api(BaseModel):
            host: str
            port: int = 0

        class Lookup(BaseTool):
            name: str = "find"
            description: str = "Looks up."
            api: Api

            def _run(self, key: str):
                return f"{key} at {self.api.host}:{self.api.port}"

        class Tickets(BaseToolkit):
            tools: list[BaseTool] = []

            @classmethod
            def from_ticket_api_wrapper(cls, ticket_api_wrapper: Api):
                return cls(tools=[Lookup(api=ticket_api_wrapper)])

            def get_tools(self):
                return self.tools
    """,
}


def desk(tool):
    return f"""toolbox_info_file = toolbox.hocon
        agents = [{{ name = desk, instructions = desk, tools = [it] }}
                  {{ name = it, {tool} }}]"""


@pytest.mark.parametrize(
    ("tool", "call", "result"),
    [
        ("toolbox = greet, args.word = ho", Call("it", {"times": 2}), "hoho"),
        ("toolbox = lookup", Call("it", {"key": "k"}), "k at a:1"),
        ("toolbox = lookup, args.api.args.port = 2", Call("it", {"key": "k"}), "k at a:2"),
        ("toolbox = tickets", Call("it_find", {"key": "k"}), "k at t:0"),
        ("toolbox = web_search", Call("it"), "hi"),
        ("toolbox = calculator", Call("it", {"expression": "6*7"}), "42"),
    ],
)
async def test_entries_of_a_users_file(load, use, tool, call, result):
    assert await use(await load(desk(tool), FILES), call) == [result]


async def test_the_servers_file_describes_the_tool_unless_the_node_does(load, endpoint, project):
    network = """agents = [{ name = desk, instructions = desk, tools = [a, b] }
        { name = a, toolbox = greet }, { name = b, toolbox = greet, description = "Waves." }]"""
    await (await load(network, FILES, toolbox_info_file=str(project.root / "toolbox.hocon"))).chat("hi")
    request = endpoint.requests[0]
    assert [each["function"]["description"] for each in request.body["tools"]] == ["Greets.", "Waves."]
    assert request.schemas["a"]["properties"] == {"times": {"type": "integer"}}


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ("toolbox = fetch_pag", r"main.hocon:3: .*no toolbox entry 'fetch_pag'; did you mean 'fetch_page'"),
        ("toolbox = classless", r"toolbox.hocon:9: toolbox entry 'classless': it needs a 'class'"),
        ("toolbox = absent", r"toolbox.hocon:8: toolbox entry 'absent': .*should be an object"),
        ("toolbox = fetch_page, args.alow_private = true", "did you mean 'allow_private'"),
        ("toolbox = fetch_page, args.allow_private = [intranet]", "allow_private"),
    ],
)
async def test_faults_are_load_errors(load, tool, message):
    with pytest.raises(ConfigError, match=message):
        await load(desk(tool), FILES)


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("0.1 + 0.2", "0.3"),
        (" 2 * 3^2 ", "18"),
        ("2**100", str(2**100)),
        ("7 ÷ 2", "3.5"),
        ("round(2.5) + round(-1.005, 2)", "1.99"),
        ("sqrt(2)", "1.4142135623731"),
        ("round(1000 * (1 + 0.05/365)^(365*30), 2)", "4481.23"),
        ("max(1, factorial(5)) % 7", "1"),
        ("cos(pi)", "-1"),
    ],
)
async def test_calculator(expression, result):
    assert await calculator(expression) == result


async def test_calculator_agrees_with_exact_fractions():
    dice = random.Random(1)
    for _ in range(200):
        a, b, c = (dice.randint(-(10**6), 10**6) / 100 for _ in range(3))
        expected = Fraction(str(a)) - Fraction(str(b)) * Fraction(str(c))
        assert Fraction(await calculator(f"{a} - {b} * {c}")) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("9^9^9^9", "too large"),
        ("10^2999 * 10^2999", "too large"),
        ("1e999", "too large"),
        ("round(1, 10^100)", "too large"),
        ("factorial(10^9)", "from 0 to 1000"),
        ("1/0", "divides by zero"),
        ("(-8)^0.5", "domain"),
        ("1,000 + 1", "does not know"),
        ("open('x')", "does not know"),
        ("pi.real", "does not know"),
        ("'a' * 9", "does not know"),
        ("sqrt()", "not an arithmetic"),
        ("", "not an arithmetic"),
        ("-" * 999 + "1", "too deeply"),
        ("1+" * 600 + "1", "longer than"),
    ],
    ids=lambda value: value[:20],
)
async def test_calculator_refuses(expression, message):
    with pytest.raises(ValueError, match=message):
        await calculator(expression)


async def test_date_and_time(entry):
    now = await entry("get_current_date_time")
    for args, hours in [
        ({}, 0),
        ({"iana_timezone": "Asia/Kolkata"}, 5.5),
        ({"utc_offset": -3.5}, -3.5),
        ({"utc_offset": 0, "iana_timezone": "Asia/Tokyo"}, 0),
    ]:
        told = datetime.fromisoformat(json.loads(await now(**args))["date_time"])
        assert told.utcoffset() == timedelta(hours=hours)
        assert abs(told - datetime.now(UTC)) < timedelta(minutes=5)
    assert "between -24 and 24" in await now(utc_offset=99)
    for name in ("Mars/Base", "Europe", "../UTC"):
        assert "there is no time zone" in await now(iana_timezone=name)


async def test_web_search(entry, endpoint, monkeypatch):
    class Engine:
        def text(self, query, **options):
            return [{"title": query, "href": "https://example.com/", "body": json.dumps(options)}]

    monkeypatch.setattr("neuro_net.toolbox.web_search.DDGS", Engine)
    search = await entry("web_search", region="de-de")
    (found,) = json.loads(await search(query="plums", safesearch="off"))
    options = {"max_results": 5, "region": "de-de", "safesearch": "moderate", "backend": "auto"}
    assert found == {"title": "plums", "url": "https://example.com/", "snippet": json.dumps(options)}
    assert list(endpoint.requests[0].schemas["it"]["properties"]) == ["query", "max_results"]
    assert "Invalid arguments" in await search(query="plums", max_results=1000)


async def test_web_search_names_its_extra(entry, monkeypatch):
    monkeypatch.setitem(sys.modules, "ddgs", None)
    monkeypatch.delitem(sys.modules, "neuro_net.toolbox.web_search", raising=False)
    with pytest.raises(ConfigError, match=r"neuro-net\[search\]"):
        await entry("web_search")
