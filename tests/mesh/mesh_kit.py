"""A real NATS on a free loopback port, and short ways to write networks for it."""

import asyncio
import json
import socket
from contextlib import closing

from store_servers import Server, find

from neuro_net.testing import Call

TOOLS = '''
import asyncio, os
from langgraph.types import interrupt
from neuro_net import tool

ran = []


@tool
def note(variables, sly_data, progress_reporter, caller):
    """Note."""
    ran.append((dict(variables), {k: v for k, v in sly_data.items() if k != "request_metadata"}, caller))
    progress_reporter.report("writing to kim@example.org")
    variables.pop("stale", None)
    variables.update(price=12, _mine=1)
    sly_data.update(receipt="R-1", inner="I-1")
    return "noted"


@tool
def prepare(variables):
    """Prepare."""
    variables.update(guest="Kim", stale=True, _hidden="x")
    return "prepared"


@tool
def charge(amount: int = 5):
    """Charge."""
    ran.append(f"charge {amount}")
    return f"charged {amount}"


@tool
async def linger():
    """Linger."""
    ran.append("began")
    with open(os.environ.get("LINGERED", os.devnull), "a") as file:
        file.write("x")
    try:
        await asyncio.sleep(60)
    finally:
        ran.append("stopped")


@tool
async def flood(progress_reporter):
    """Flood."""
    for _ in range(5000):
        progress_reporter.report("x" * 10_000)
        ran.append("sent")
        await asyncio.sleep(0)
    return "flooded"
'''


class Nats(Server):
    def __init__(self, config=""):
        self.program = find("nats-server", "/usr/sbin")
        super().__init__()
        self.url = f"nats://127.0.0.1:{self.port}"
        (self.folder / "nats.conf").write_text(config)

    def command(self):
        return [self.program, "--config=nats.conf", "--addr=127.0.0.1", f"--port={self.port}"]

    def answers(self):
        with closing(socket.socket()) as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0 and probe.recv(4) == b"INFO"


def network(*tools, mesh="namespace = shop", agent="", top="", gated=()):
    """One agent with these tools. Those without a colon are functions of TOOLS."""
    nodes = [
        {"name": name, "class": f"kit.{name}", "hitl_config": {"requires_human_approval": name in gated}}
        for name in tools
        if ":" not in name
    ]
    return f"""
        mesh {{ {mesh} }}
        {top}
        agents = [{{ name = agent, description = "Helps.", instructions = Help, tools = {json.dumps(tools)}
                     {agent} }}]
        tools = {json.dumps(nodes)}
    """


def each_in_turn(request):
    """The model calls its tools one after another, and answers with their results."""
    asked = max(at for at, message in enumerate(request.messages) if message["role"] == "user")
    results = [message["content"] for message in request.messages[asked:] if message["role"] == "tool"]
    if len(results) >= len(request.tools):
        return f"[{', '.join(results)}]"
    name = request.tools[len(results)]
    return Call(name, {"inquiry": "go"} if "inquiry" in request.schemas[name]["properties"] else {})


async def until(condition, seconds=20):
    async with asyncio.timeout(seconds):
        while not (await found if asyncio.iscoroutine(found := condition()) else found):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def answers(client, network, text, **options):
    """Wait until the network's answer is that text."""

    async def is_so():
        return getattr((await events_of(client, network, **options))[-1], "text", None) == text

    await until(is_so)


async def events_of(client, network, **options):
    return [event async for event in client.stream(network, "go", **options)]
