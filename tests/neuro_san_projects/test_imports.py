"""Code written for neuro-san, with and without the real package beside ours."""

import runpy
import subprocess
import sys
import sysconfig
import textwrap
import tomllib
from pathlib import Path

import pytest
from peers import neuro_san_python

from neuro_net.neuro_san.imports import CLASSES
from neuro_net.testing import Call

NETWORK = """tools = [
    { name = desk, description = D, instructions = I, tools = [it] }
    { name = it, description = D, class = it.It, args.tools = [clerk] }
    { name = clerk, description = D, instructions = I }
]"""
TOOL = """
    from neuro_san.interfaces.coded_tool import CodedTool
    from neuro_san.internals.graph.activations.branch_activation import BranchActivation

    class It(BranchActivation, CodedTool):
        def __init__(self, run_context, factory, args, agent_spec, sly_data):
            super().__init__(run_context, factory, args, agent_spec, sly_data)
            self.name = sly_data["name"]

        async def async_invoke(self, args, sly_data):
            return await self.use_tool("clerk", {"inquiry": self.name}, sly_data=sly_data)
"""
CHAT = """
import asyncio, neuro_net

async def chat():
    async with neuro_net.Network.load("registries") as network:
        print((await network.chat("Go.", sly_data={"name": "Ada"})).text)

asyncio.run(chat())
"""
VALIDATE = "import sys; from neuro_net.cli import main; sys.argv[1:] = ['validate']; main()"


def beside_neuro_san():
    """neuro-san's Python, and first lines for a program that add our dependencies and then neuro_net."""
    python, checkout = neuro_san_python(), Path(__file__).parents[2]
    cached = runpy.run_path(str(checkout / "benchmarks" / "studio_load.py"))["cached"]
    requirements = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["dependencies"]
    folders = [str(cached("beside-neuro-san", requirements, python)), sysconfig.get_path("purelib")]
    return python, f"import site, sys; list(map(site.addsitedir, {folders!r}))\n"


@pytest.fixture(params=["absent", "installed", "imported"])
def run(request, project):
    """Runs a program in the project, with the real package absent, installed, or already in use."""
    python, prelude = (sys.executable, "") if request.param == "absent" else beside_neuro_san()
    if request.param == "imported":
        prelude += (
            "import neuro_san.interfaces.coded_tool, neuro_san.internals.graph.registry.agent_network\n"
        )

    def run(program):
        command = [python, "-c", prelude + program]
        done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, timeout=120)
        return done.stdout + done.stderr

    return run


def test_a_tool_calls_an_agent(project, endpoint, run):
    project.write({"registries/main.hocon": NETWORK, "coded_tools/it.py": TOOL})
    endpoint.script = [Call("it", {}), "The clerk's answer.", "Done."]

    assert run(CHAT) == "Done.\n"
    assert "Ada" in endpoint.requests[1].last
    assert endpoint.requests[2].results == ["The clerk's answer."]


def test_every_way_of_importing_gives_ours(project, run):
    lines = []
    for path in CLASSES:
        module, name = path.rsplit(".", 1)
        package, leaf = module.rsplit(".", 1)
        lines += [
            f"from {module} import *; star = {name}",
            f"from {module} import {name} as plain",
            f"from {package} import {leaf} as leaf",
            f"import {module}, {module} as renamed",
            f"assert star is plain is leaf.{name} is renamed.{name} is {path}",
            "assert plain.__module__.startswith('neuro_net.')",
        ]
    project.write(
        {"registries/main.hocon": NETWORK, "coded_tools/it.py": "\n".join(lines) + textwrap.dedent(TOOL)}
    )

    assert run(VALIDATE) == "1 network loaded, 0 errors, 0 warnings\n"


def test_internals_are_refused(project, run):
    statements = [
        "from neuro_san.internals.graph.registry.agent_network import AgentNetwork",
        "import neuro_san.internals.graph.registry.agent_network",
        "from neuro_san.internals.graph import registry",
        "from neuro_san.interfaces import coded_tool, agent_session",
    ]
    for index, statement in enumerate(statements):
        network = NETWORK.replace("it.It", f"it{index}.It")
        project.write({f"registries/n{index}.hocon": network, f"coded_tools/it{index}.py": statement})

    output = run(VALIDATE)

    assert "0 networks loaded, 4 errors" in output
    for index, line in enumerate(line for line in output.splitlines() if line.startswith("registries")):
        assert "is among neuro-san's internals" in line
        assert line.endswith(f"it{index}.py:1)")


def test_class_paths_resolve(project, run):
    network = """
        llm_config { class = neuro_san.test.llms.chat_mock_llm.ChatMockLlm, model_name = echo }
        tools = [{ name = desk, description = D, instructions = I, middleware = [
            { class = neuro_san.middleware.neuro_san_summarization_middleware.NeuroSanSummarizationMiddleware
              args { model = gpt-5.2, chat_history = true, trigger = [[messages, 9]], keep = [messages, 4] } }
            { class = neuro_san.middleware.llm_config_tool_selector_middleware.LlmConfigToolSelectorMiddleware
              args { activation_capsule = true, sly_data = true, origin_str = true, max_tools = 2
                     llm_config { model_name = gpt-5.2 } } }
        ] }]
    """
    project.write({"registries/main.hocon": network})

    assert run(CHAT) == "Go.\n"


@pytest.mark.parametrize("run", ["installed"], indirect=True)
def test_the_program_and_its_tools_keep_the_real_client(project, endpoint, run):
    tool = "from neuro_san.client.streaming_input_processor import StreamingInputProcessor" + textwrap.dedent(
        TOOL
    )
    project.write({"registries/main.hocon": NETWORK, "coded_tools/it.py": tool})
    endpoint.script = [Call("it", {}), "The clerk's answer.", "Done."]
    afterwards = """
        from neuro_san.client.agent_session_factory import AgentSessionFactory
        from neuro_san.internals.graph.registry.agent_network import AgentNetwork

        print(AgentSessionFactory().create_session("http", "main", "127.0.0.1", 1).__module__)
        print(sys.modules["neuro_san.interfaces.coded_tool"].CodedTool.__module__)
    """

    assert run(CHAT + textwrap.dedent(afterwards)).splitlines() == [
        "Done.",
        "neuro_san.session.http_service_agent_session",
        "neuro_san.interfaces.coded_tool",
    ]


async def test_middleware_writes_an_agent_message(load, endpoint):
    code = """
        from langchain.agents.middleware import AgentMiddleware
        from neuro_san.internals.journals.journal import Journal
        from neuro_san.message.types.agent_message import AgentMessage

        class Note(AgentMiddleware):
            def __init__(self, journal: Journal):
                self.journal = journal

            async def abefore_agent(self, state, runtime):
                await self.journal.write_message(AgentMessage("Starting.", structure={"step": 1}))
    """
    network = await load(
        """tools = [{ name = desk, description = D, instructions = I
                      middleware = [{ class = middleware.note.Note, args.journal = true }] }]""",
        {"middleware/note.py": code},
    )

    events = [event async for event in network.stream("Go.", trace=True)]

    notes = [(each.text, each.structure) for each in events if each.type == "message" and each.role == "note"]
    assert notes == [("Starting.", {"step": 1})]


async def test_a_tool_reserves_a_network_and_calls_it(load, endpoint):
    code = """
        from neuro_san.interfaces.coded_tool import CodedTool
        from neuro_san.internals.graph.activations.branch_activation import BranchActivation
        from neuro_san.internals.reservations.reservation_util import ReservationUtil

        class It(CodedTool, BranchActivation):
            async def async_invoke(self, args, sly_data):
                spec = {"tools": [{"name": "temp", "function": {"description": "D"}, **sly_data["keys"]}]}
                reservation, error = await ReservationUtil.wait_for_one(args, spec, 60, "temp")
                return error or await self.use_reservation(reservation.get_reservation_id(), {}, sly_data)
    """
    hocon = """tools = [
        { name = desk, description = D, instructions = I, tools = [it] }
        { name = it, description = D, class = it.It, allow.reservations = true }
    ]"""
    network = await load(hocon, {"coded_tools/it.py": code})
    endpoint.script = [Call("it", {}), "From the temporary one.", "Done.", Call("it", {}), "Done."]

    await network.chat("Go.", sly_data={"keys": {"instructions": "Be temporary."}})
    await network.chat("Go.", sly_data={"keys": {"instructions": "I", "tools": ["nobody"]}})

    assert endpoint.requests[1].system == "Be temporary."
    assert endpoint.requests[2].results == ["From the temporary one."]
    assert "unknown tool 'nobody'" in endpoint.requests[4].results[0]
