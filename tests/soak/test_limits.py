"""The manual's limits at their real values: just past each, the refusal names it."""

import asyncio
import json
import resource
from functools import partial, reduce

import grpc
import pytest
import soak_project
from soak_server import serving

from neuro_net import ConfigError, Network, TurnError
from neuro_net.chatting import final_of
from neuro_net.errors import Code
from neuro_net.events import Attachment
from neuro_net.testing import Call, Reply

MIB = 2**20
DESK = """
    llm_config { model_name = gpt-4o }
    tools = [{ name = desk, description = "Ask.", instructions = "Help.", %s }, %s]
"""
PLAIN = DESK.replace(", %s", "")
KIT = '''
    from neuro_net import tool

    @tool
    async def report(times: int, progress_reporter) -> str:
        """Report."""
        for _ in range(times):
            progress_reporter.report("more")
        return "done"

    @tool
    async def reserve(size: int, reservationist) -> str:
        """Reserve."""
        spec = {"tools": [{"name": "a", "instructions": "x" * size}]}
        await reservationist.deploy_one(await reservationist.reserve(), spec)
        return "deployed"
'''


def nested(depth):
    return reduce(lambda inner, _: {"a": inner}, range(depth), 1)


@pytest.fixture(autouse=True)
def memory_cap():
    """A limit that does not hold must fail its test, not the machine. Servers inherit the cap."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if before[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (4096 * MIB, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)


async def refused(work, code, words):
    with pytest.raises(TurnError, match=words) as raised:
        await asyncio.wait_for(work, 60)
    assert raised.value.code is code


async def test_requests_past_a_limit_are_refused_on_both_ports(project, endpoint):
    async def last(send, **fields):
        return [each async for each in send("plain", **{"text": "Hi"} | fields)][-1]

    async def chunks():
        for _ in range(32):
            yield b" " * MIB
        yield b" "

    project.write(soak_project.files())
    async with serving(project) as server, asyncio.timeout(60):
        for send in (server.grpc, server.http):
            assert "nested more than 100 deep" in str(await last(send, sly_data=nested(101)))
            for name in ("session_id", "request_id"):
                assert "1 to 200 printable characters" in str(await last(send, **{name: "x" * 201}))
            assert not endpoint.requests
        with pytest.raises(grpc.aio.AioRpcError, match=str(32 * MIB)):
            await last(server.grpc, text="x" * 32 * MIB)
        async with server.web.post("/v1/agents/plain/run", data=chunks()) as response:
            assert (response.status, "--max-message-bytes" in await response.text()) == (413, True)
        async with server.web.get("/v1/sessions?limit=1001") as response:
            assert (response.status, "from 1 to 1000" in await response.text()) == (400, True)
        for send in (server.grpc, server.http):
            final = await last(send, sly_data=nested(100), session_id="x" * 200)
            assert final["text"] == "Answer: Hi"


async def test_a_message_in_process_has_the_size_limit(load, endpoint):
    network = await load(PLAIN, max_message_bytes=1000)
    picture = Attachment(mime_type="image/png", data=bytes(999))
    for ask in (network.chat, network.start):
        for work in (ask("x" * 1001), ask("é" * 501), ask("Hi", attachments=[picture])):
            await refused(work, Code.TOO_LARGE, "1000 bytes, the limit of --max-message-bytes")
    assert not endpoint.requests
    assert await network.chat("é" * 500)


@pytest.mark.parametrize("streams", [False, True])
async def test_a_models_reply(load, endpoint, streams):
    network, endpoint.script = await load(PLAIN), lambda _: Reply(chunks=["x" * MIB] * 64)
    work = final_of(network.stream("Hi")) if streams else network.chat("Hi")
    await refused(work, Code.MODEL_ERROR, "larger than 64 MiB")
    assert len(endpoint.requests) == 1


async def test_depth(load, endpoint):
    chain = (f"{{ name = a{n}, description = d, instructions = i, tools = [a{n + 1}] }}" for n in range(31))
    last = "{ name = a31, description = d, instructions = i }"
    network = await load(DESK % ("tools = [a0]", ", ".join([*chain, last])))
    await refused(network.chat("Hi"), Code.LIMIT_EXCEEDED, "32.*--max-depth")


async def test_buffered_events(load, endpoint):
    node = "{ name = report, class = kit.report }"
    network = await load(DESK % ("tools = [report]", node), {"coded_tools/kit.py": KIT})
    endpoint.script = [Call("report", {"times": 10_000}), "Done.", Call("report", {"times": 10_001})]
    assert (await network.chat("Hi")).text == "Done."
    await refused(network.chat("Hi"), Code.OVERLOADED, "10000 events .* --max-buffered-events")


async def test_turns_that_wait_for_a_session(load, endpoint):
    network, endpoint.script = await load(PLAIN), lambda _: Reply("Late.", delay=600)
    turns = [asyncio.create_task(network.chat("Hi", session_id="s")) for _ in range(102)]
    (first,), waiting = await asyncio.wait(turns, timeout=60, return_when=asyncio.FIRST_COMPLETED)
    for turn in waiting:
        turn.cancel()
    await asyncio.wait(waiting)
    await refused(first, Code.OVERLOADED, "100 turns already wait")
    endpoint.script = ["Next."]
    assert (await network.chat("Hi", session_id="s", timeout=60)).text == "Next."


async def test_a_reserved_networks_size(load, endpoint):
    node = "{ name = reserve, class = kit.reserve, allow.reservations = true }"
    network = await load(DESK % ("tools = [reserve]", node), {"coded_tools/kit.py": KIT})
    endpoint.script = [[Call("reserve", {"size": size}) for size in (MIB - 100, MIB)], "Done."]
    await network.chat("Hi")
    fits, too_large = endpoint.requests[-1].results
    assert (fits, f"at most {MIB} bytes" in too_large) == ("deployed", True)


async def test_a_calculators_expression(load, endpoint):
    network = await load(DESK % ("tools = [sums]", "{ name = sums, toolbox = calculator }"))
    endpoint.script = [[Call("sums", {"expression": "1" * size}) for size in (1000, 1001)], "Done."]
    await network.chat("Hi")
    fits, too_long = endpoint.requests[-1].results
    assert (fits, "1000 characters" in too_long) == ("1" * 1000, True)


def tag(size):
    return "{{" + " variables.v ~ '".ljust(size - 2, "x") + "' }}"


def skill(name="tea", description="Brews."):
    return {"skills/tea/SKILL.md": f"---\nname: {name}\ndescription: {description}\n---\nSteep.\n"}


SKILLED = "middleware = [{ class = neuro_net.middleware.SkillsMiddleware, args.skill_sources = [skills] }]"
REMEMBERING = "middleware = [{ class = neuro_net.middleware.MemoryMiddleware, args.auto_save_interval = 51 }]"


@pytest.mark.parametrize(
    ("keys", "files", "words"),
    [
        (f'instructions = "{tag(1001)}"', {}, "at most 1000 characters"),
        (f'instructions = "{tag(1000) * 101}"', {}, "more than 100,000 characters"),
        (SKILLED, skill(name="t" * 65), "64"),
        (SKILLED, skill(description="d" * 1025), "1,?024"),
        (REMEMBERING, {}, "auto_save_interval.*50"),
    ],
    ids=["tag", "tags", "skill name", "skill description", "memory interval"],
)
def test_a_network_past_a_limit_does_not_load(project, endpoint, keys, files, words):
    text = 'api_version = "neuro-net/v1"\nvariables.v = str\n' + DESK.replace(", %s]", "]") % keys
    project.write({"registries/main.hocon": text, **files})
    with pytest.raises(ConfigError, match=words):
        Network.load(project.registries)


@pytest.mark.parametrize(
    ("suffix", "text", "words"),
    [
        (".yaml", lambda: f"a: &a {[0] * 500}\nb: [{'*a, ' * 499}]", "250,000 values"),
        (".yaml", lambda: f"a: &a {'x' * MIB}\nb: [{'*a, ' * 32}]", "33,554,432 characters"),
        (
            ".hocon",
            lambda: f"a = {'x' * 1024}\nb = {'${a}' * 1024}\nc = {'${b}' * 32}",
            "33,554,432 characters",
        ),
        (".json", partial(json.dumps, nested(25)), "24 levels"),
    ],
    ids=["values", "aliases", "substitutions", "nesting"],
)
def test_a_file_past_a_limit_is_not_read(project, suffix, text, words):
    project.write({f"registries/main{suffix}": text()})
    with pytest.raises(ConfigError, match=words):
        Network.load(project.registries / f"main{suffix}")
