"""The same project on both servers, and neuro-san's own client on ours."""

import asyncio
import re
import subprocess

import pytest
from peers import neuro_san_python, neuro_san_server, peer_environment

from neuro_net.testing import Call, Reply

FILES = {
    "registries/manifest.hocon": '{"bell.hocon": true, "town/library.hocon": true}',
    "registries/town/library.hocon": """
        metadata { description = "A lending library.", tags = [books] }
        llm_config { model_name = gpt-4o-2024-08-06 }
        title { type = object, properties.title { type = string, description = "Which" }, required = [title] }
        tools = [
          { name = counter, instructions = "Greet readers.", tools = [stacks], structure_formats = json
            function { description = "Ask about books.", sly_data_schema { required = [card] } }
            allow.to_upstream.sly_data = [hold]
            middleware = [{ class = coded_tools.lending.Tally, args { journal = true } }] }
          { name = stacks, instructions = "Find books.", tools = [shelf], metadata { floor = 2 }
            function { description = "Finds a book.", parameters = ${title} } }
          { name = shelf, class = lending.Shelf
            function { description = "Looks on the shelf.", parameters = ${title} } }
        ]
    """,
    "registries/bell.hocon": """
        metadata.description = "Rings."
        llm_config { model_name = gpt-4o-2024-08-06 }
        tools = [{ name = bell, instructions = Ring, function { description = Rings, invocation = event } }]
    """,
    "coded_tools/lending.py": """
        from langchain.agents.middleware import AgentMiddleware
        from neuro_san.interfaces.coded_tool import CodedTool
        from neuro_san.message.types.agent_message import AgentMessage

        class Shelf(CodedTool):
            async def async_invoke(self, args, sly_data):
                await args["progress_reporter"].async_report_progress({"aisle": 4}, "Looking")
                sly_data["hold"] = {"card": sly_data.get("card"), "title": args["title"]}
                return f"{args['title']} is in."

        class Tally(AgentMiddleware):
            def __init__(self, journal):
                self.journal = journal

            async def abefore_model(self, state, runtime):
                await self.journal.write_message(AgentMessage(content="The model is next."))
    """,
}
LIBRARY = "town/library"


def librarian(request):
    if request.last == "Fail":
        return Reply("no", status=400)
    if request.last == "As data":
        return 'Here.\n```json\n{"copies": 2}\n```'
    if "Emma" in request.last and request.tools and not request.results:
        return Reply("One moment.", calls=[Call(request.tools[0], {"title": "Emma"})])
    if request.results and "twice" in str(request.messages) and len(request.messages) == 4:
        return Call("stacks", {"title": "Emma"})
    return f"After {len(request.messages)}: {request.last}"


@pytest.fixture
async def ours(start, endpoint):
    endpoint.script = librarian
    return await start(FILES)


def comparable(value):
    """Leave out what differs from run to run, and in wording."""
    if isinstance(value, list):
        return [comparable(each) for each in value]
    if isinstance(value, dict):
        free = ("time_taken_in_seconds", "total_cost", "caveats")
        return {key: type(each) if key in free else comparable(each) for key, each in value.items()}
    return value.replace("{{", "{").replace("}}", "}") if isinstance(value, str) else value  # Their defect.


async def traffic(api):
    seen = {
        path: await api.get(f"/api/v1/{path}", json={})
        for path in ("list", f"{LIBRARY}/function", f"{LIBRARY}/connectivity", "bell/function")
    }
    seen["list"][1]["agents"].sort(key=str)  # neuro-san's order is that in which its threads finish.
    seen["unknown"] = (await api.post(network="nope")).status
    seen["event"] = await api.chat(network="bell")
    for maximal in (False, True):
        earlier = {}
        for text in ("Is Emma in?", "Thanks", "As data"):
            turn = await api.chat(text, LIBRARY, maximal=maximal, chat_context=earlier, sly_data={"card": 7})
            seen[text, maximal], earlier = turn, turn[-1]["chat_context"]
    seen["twice"] = await api.chat("Look for Emma twice", LIBRARY, maximal=True)
    seen["event, watched"] = await api.chat(network="bell", maximal=True)
    return seen


async def test_both_servers_say_the_same(ours, project):
    mine = await traffic(ours)
    with neuro_san_server(project.registries / "manifest.hocon") as ours.url:
        theirs = await traffic(ours)
    for case, expected in theirs.items():
        assert comparable(mine[case]) == comparable(expected), case


async def agent_cli(api, folder, *options, typed=""):
    command = [neuro_san_python(), "-m", "neuro_san.client.agent_cli", "--http", "--host", "127.0.0.1"]
    command += ["--port", str(api.port), "--no_thinking_file", *options]
    result = await asyncio.to_thread(
        subprocess.run,
        command,
        input=typed,
        cwd=folder,
        env=peer_environment(),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


async def test_the_stock_client_lists_and_shows_connectivity(ours, tmp_path):
    assert '"agent_name": "town/library"' in await agent_cli(ours, tmp_path, "--list")
    shown = await agent_cli(ours, tmp_path, "--agent", LIBRARY, "--connectivity")
    assert re.findall(r'"origin": "(\w+)"', shown) == ["counter", "stacks", "shelf"]


@pytest.mark.parametrize("option", ["--tokens", "--minimal"])
async def test_the_stock_client_chats_on_past_a_failure(ours, endpoint, tmp_path, option):
    options = ("--agent", LIBRARY, "--sly_data", '{"card": 7}', option)
    shown = await agent_cli(ours, tmp_path, *options, typed="Is Emma in?\nFail\nThanks\nquit\n")
    first, failure, second = re.findall(r"Response from .*:\n(.*)", shown)
    assert first == "After 4: After 4: Emma is in."
    assert failure.startswith("Error from counter: Agent stopped")
    assert second == "After 5: Thanks"
    assert "Fail" not in str(endpoint.requests[-1].messages)
    assert '"title": "Emma"' in shown
    assert ('"total_tokens": 60' in shown) is (option == "--tokens")
