"""neuro-san-studio, from PyPI, as a user's project."""

import json
import os
import re
import runpy
import socket
import sys
import typing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import typing_extensions

from neuro_net import Network, TurnError
from neuro_net.config.network import load_network
from neuro_net.config.settings import Settings
from neuro_net.neuro_san import imports
from neuro_net.service import validate
from neuro_net.testing import Call

# Studio's code and its dependencies are not ours to keep free of warnings.
pytestmark = pytest.mark.filterwarnings("ignore")

CHECKOUT = Path(__file__).parents[2]
OWN_PACKAGES = ("coded_tools", "middleware", "neuro_san_studio")
NETWORKS = 86
INTERNALS = "among neuro-san's internals"
LEFT_OUT = {
    "agent_network_architect": INTERNALS,
    "agent_network_designer": INTERNALS,
    "agent_network_editor": INTERNALS,
    "agent_network_instructions_editor": INTERNALS,
    "agent_network_query_generator": INTERNALS,
    "agent_network_test_generator": INTERNALS,
    "experimental/copy_cat": INTERNALS,
    "tools/agent_network_html_creator": INTERNALS,
    "experimental/cruse_agent": "is neuro-san's client",
    "industry/news_sentiment_analysis": "'backoff'",
    "tools/agentspace_adapter": "google-cloud-discoveryengine",
    "tools/arxiv_retriever": "'arxiv'",
    "tools/gmail": "no module 'langchain_google_community'",
    "tools/openai_video_generation": "'cv2'",
    "tools/anthropic_code_execution": "No module named 'anthropic",
    "tools/mcp_bmi_streamable_http": "'langchain_mcp_adapters'",
}
# These load, and find at their first turn that a package is missing.
NEED_MEM0 = ("industry/intranet_agents_with_memory_routing", "tools/persistent_memory_mem0")
# The scripted endpoint stands in for every provider.
LLM_INFO = {
    name: {"class": "openai"}
    for name in ("claude-opus", "claude-sonnet", "claude-haiku", "llama3.1", "mistral")
}


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    helpers = runpy.run_path(str(CHECKOUT / "benchmarks" / "studio_load.py"))
    root = tmp_path_factory.mktemp("studio") / "project"
    variables = helpers["make_project"](root)
    (root / "config" / "llm_info.json").write_text(json.dumps(LLM_INFO))
    # Studio's own manifest turns off the networks that need a further package or key.
    registries = root / "registries"
    files = {
        path.relative_to(registries).with_suffix("").as_posix(): path
        for path in sorted(registries.rglob("*.hocon"))
        if re.search(r'^\s*"?tools"?\s*[:=]', path.read_text(encoding="utf-8"), re.MULTILINE)
    }
    everything = registries / "manifest_of_all.json"
    everything.write_text(json.dumps({f"{name}.hocon": True for name in files}))
    dependencies = helpers["dependencies"]()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(root), *sys.path, str(dependencies)])
        patch.setattr(typing, "override", typing_extensions.override, raising=False)  # New in Python 3.12.
        before = set(sys.modules)
        yield SimpleNamespace(root=root, files=files, everything=everything, variables=variables)
    for name in set(sys.modules) - before:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
        if name.partition(".")[0] in OWN_PACKAGES or file.startswith(str(dependencies)):
            del sys.modules[name]


@pytest.fixture
def studio(copy, endpoint, loopback_only, monkeypatch):
    """Studio's networks name hosts on the internet and ports on this one. Only the scripted model is up."""
    model = ("127.0.0.1", urlsplit(endpoint.url).port)
    resolve, connect = socket.getaddrinfo, socket.socket.connect

    def resolve_model(host, *args, **options):
        if host != model[0]:
            raise socket.gaierror(socket.EAI_NONAME, "offline")
        return resolve(host, *args, **options)

    def connect_model(self, address):
        if address != model:
            raise ConnectionRefusedError("offline")
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_model)
    monkeypatch.setattr(socket.socket, "connect", connect_model)
    monkeypatch.chdir(copy.root)
    os.environ.update(copy.variables, AGENT_LLM_INFO_FILE="config/llm_info.json")
    return copy


def test_every_network_passes_schema_validation(studio):
    loaded = {name: load_network(name, path, studio.root) for name, path in studio.files.items()}

    assert len(loaded) == NETWORKS
    assert [str(problem) for each in loaded.values() for problem in each.problems] == []
    assert all(each.spec for each in loaded.values())


def test_each_network_left_out_is_told_why(studio):
    imports.install()
    report = validate(Settings.load(registry=str(studio.everything)))
    problems = "\n".join(map(str, report.problems))

    assert studio.files.keys() - report.networks == LEFT_OUT.keys(), problems
    for name, reason in LEFT_OUT.items():
        assert re.search(rf"registries/{name}\.hocon:.*{reason}", problems), name


async def test_every_other_network_answers(studio, endpoint):
    endpoint.script = lambda request: f"Heard: {request.last}"  # It calls no tool: many would act or go out.
    names = [name for name in studio.files if name not in (*LEFT_OUT, *NEED_MEM0)]

    async with Network.load(studio.everything, network="basic/hello_world") as network:
        answers = {name: (await network.chat(f"Hello, {name}", network=name)).text for name in names}
        for name in NEED_MEM0:
            with pytest.raises(TurnError, match="mem0ai"):
                await network.chat("Hello", network=name)

    assert answers == {name: f"Heard: Hello, {name}" for name in names}


def opened(studio, name):
    return Network.load(studio.files[name])


async def test_a_coded_tool_keeps_its_count_in_sly_data(studio, endpoint):
    endpoint.script = [Call("Accountant", {}), "The Beatles."]
    async with opened(studio, "basic/music_nerd_pro_sly") as network:
        answer = await network.chat("Who wrote Help?", sly_data={"running_cost": 3.0})

    assert answer.sly_data == {"running_cost": 6.0}


async def test_the_skills_middleware(studio, endpoint):
    endpoint.script = [
        Call("get_full_skill_content", {"skill_name": "name-analytics"}),
        Call("load_skill_resource_local", {"resource_path": "skills/tests/job_guessing/SALARY.md"}),
        "A physicist.",
    ]
    async with opened(studio, "basic/job_guessing_skill") as network:
        answer = await network.chat("What does Bob do?")

    listing, skill, resource = endpoint.requests
    assert "name-analytics" in listing.system
    assert "Physicist" in skill.results[0]
    assert "$300,000" in resource.results[0]
    assert answer.text == "A physicist."


async def test_the_checklist_middleware(studio, endpoint):
    endpoint.script = [
        Call("create_checklist", {"items": ["Read the problem", "Solve it"]}),
        Call("update_checklist_item", {"item_index": 1, "status": "done"}),
        "Halfway.",
        "Afresh.",
    ]
    async with opened(studio, "basic/coding_assistant") as network:
        events = [event async for event in network.stream("Reverse a list.")]
        await network.chat("Another caller's problem.")

    assert [event.structure for event in events if event.type == "progress"][-1] == {"progress": 0.5}
    assert events[-1].text == "Halfway."
    assert "[x] Read the problem" in endpoint.requests[2].system
    assert "Read the problem" not in endpoint.requests[3].system


async def test_the_memory_middleware(studio, endpoint):
    endpoint.script = [
        Call("persistent_memory", {"operation": "create", "topic": "mike", "content": "Works in Sales."}),
        "Noted.",
        Call("persistent_memory", {"operation": "read", "topic": "mike"}),
        "In Sales.",
    ]
    for text in ("I am Mike, from Sales.", "Where does Mike work?"):
        async with opened(studio, "tools/persistent_memory_local") as network:
            await network.chat(text)

    assert "Works in Sales." in endpoint.requests[3].results[0]
    # Where neuro-san keeps it, so that a project's memories carry over.
    stored = studio.root / "memory" / "MemoryAssistant" / "MemoryAssistant" / "memory.json"
    assert "Works in Sales." in stored.read_text()
