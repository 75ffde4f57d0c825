"""Real server processes, and a project for them: the shop, and a few networks more."""

import asyncio
import os
import re
import sys

from sessions import counter

from neuro_net import Client, TurnError

SECRET_KEY = "one key for every replica"
LIMIT = 25


def solo(middleware="", tools=""):
    names = tools.split()
    entries = [f"{{ name = {n}, class = coded_tools.more.{n}, allow.reservations = true }}" for n in names]
    return f"""
        llm_config {{ model_name = gpt-4o }}
        middleware = [{middleware}]
        agents = [{{ name = desk, description = d, instructions = desk, tools = [{", ".join(names)}] }}]
        tools = [{", ".join(entries)}]
    """


def shipped(name, args):
    return f"{{ class = neuro_net.middleware.{name}Middleware, args {{ {args} }} }}"


TOOLS = '''
    import os

    from coded_tools.till import note

    from neuro_net import tool

    @tool
    async def pid(order: str) -> str:
        """Tell which process this is."""
        return str(os.getpid())

    @tool
    async def reserve(order: str, reservationist) -> str:
        """Deploy a network."""
        reservation = await reservationist.reserve(600)
        spec = {"llm_config": {"model_name": "gpt-4o"}, "agents": [{"name": "a", "instructions": "a"}]}
        await reservationist.deploy_one(reservation, spec)
        return reservation.id

    @tool
    async def mail(order: str) -> str:
        """Write to an address."""
        note(f"mail {order}")
        return "sent"
'''

FILES = counter.FILES | {
    "coded_tools/more.py": TOOLS,
    "registries/extra.hocon": solo(tools="pid reserve"),
    "registries/limited.hocon": solo(shipped("RateLimit", f"turns = {LIMIT}, period = hour")),
    "registries/private.hocon": solo(shipped("Redaction", "reversible = true"), "mail"),
}


class Served:
    """One `neuro-net serve`."""

    def __init__(self, process, log):
        self.process, self._log = process, log

    @classmethod
    async def launch(cls, root, log, flags):
        flags = {"grpc_port": 0, "secret_key": SECRET_KEY} | flags
        words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items() if value is not None]
        with log.open("w") as errors:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "neuro_net", "serve", *words),
                cwd=root,
                env=os.environ | {"TMPDIR": str(log.parent)},  # A killed supervisor leaves a folder there.
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                process_group=0,
            )
        return cls(process, log)

    @property
    def log(self):
        return self._log.read_text()

    async def ready(self):
        line = await asyncio.wait_for(self.process.stdout.readline(), 60)
        found = re.fullmatch(r"Serving \d+ networks? .*gRPC on (\S+) .*HTTP on (\S+).*\n", line.decode())
        assert found, self.log
        self.address, self.url = found.groups()
        self.client = Client(self.address)

    async def ended(self):
        """Its exit code, and the rest of its standard output."""
        output, _ = await asyncio.wait_for(self.process.communicate(), 60)
        return self.process.returncode, output.decode()

    async def kill(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.ended()

    async def once(self, network, text):
        """A turn on a connection of its own, so on any worker: its answer, or its error's code."""
        async with Client(self.address) as client:
            return await outcome(client, network, text)


async def outcome(client, network, text, **options):
    try:
        return (await client.chat(network, text, **options)).text
    except TurnError as error:
        return error.code


async def until(check):
    async def checked():
        return check()

    return await counter.until(checked)
