import asyncio
import fcntl
import os
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

# Now, while the variable that silences the SDK is set: each test starts without OTEL_* variables.
import neuro_net.transports.a2a.methods  # noqa: F401
from neuro_net.config.settings import Settings
from neuro_net.server import Server

FILES = {
    "registries/manifest.hocon": """
        "town/shop.hocon" { serve = true, public = true }
        "plain.hocon" { serve = true, public = true }
        "named.hocon" { serve = true, mcp.name = kiosk }
    """,
    "registries/town/shop.hocon": """
        protocols = [mcp, a2a, ag-ui]
        metadata { description = "A shop.", tags = [retail] }
        llm_config { model_name = gpt-4o, max_retries = 0 }
        tools = [
          { name = desk, description = "Ask the shop.", instructions = "Help.", tools = [wait, echo, refund]
            structure_formats = json, allow.to_upstream.sly_data = [seen, made] }
          { name = wait, class = coded_tools.counter.wait }
          { name = echo, class = coded_tools.counter.echo }
          { name = refund, class = coded_tools.counter.refund
            hitl_config { requires_human_approval = true, confirmation_prompt = "Refund it?" } }
        ]
    """,
    "registries/plain.hocon": "tools = [{ name = desk, instructions = Help }]",
    "registries/named.hocon": """
        protocols = [a2a]
        tools = [{ name = desk, description = "Ask the kiosk.", instructions = Help }]
    """,
    "coded_tools/counter.py": '''
        import asyncio
        from pathlib import Path

        from neuro_net import tool

        ROOT = Path(__file__).parents[1]

        @tool
        async def wait() -> str:
            """Wait until the test says go."""
            (ROOT / "started").touch()
            try:
                while not (ROOT / "go").exists():
                    await asyncio.sleep(0.01)
            except asyncio.CancelledError:
                (ROOT / "cancelled").touch()
                raise
            return "waited"

        @tool
        async def echo(sly_data: dict, progress_reporter) -> str:
            """Show what sly_data holds."""
            print("a tool's noise", flush=True)
            progress_reporter.report("Looking.")
            sly_data["seen"] = repr(sly_data.get("value"))
            sly_data["made"] = {"not_json": object(), "id": 2**53 + 1, "long": "x" * sly_data.get("size", 0)}
            return "echoed"

        @tool
        async def refund(amount: int) -> str:
            """Pay money back."""
            with (ROOT / "refunds").open("a") as file:
                print(amount, file=file)
            return f"refunded {amount}"
    ''',
}


class Shop:
    """A project whose network `town/shop` offers every protocol, and its servers, which share one store."""

    def __init__(self, project, stack):
        self.root, self.registries = project.root, project.registries
        self._stack = stack

    async def serve(self, **settings):
        defaults = {"registry": str(self.registries), "grpc_port": 0, "reload": False, "grace_seconds": 0}
        return await self._stack.enter_async_context(Server.start(Settings.load(**defaults | settings)))

    async def reached(self, mark):
        async with asyncio.timeout(30):
            while not (self.root / mark).exists():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    def release(self):
        (self.root / "go").touch()

    @property
    def refunds(self):
        file = self.root / "refunds"
        return [int(each) for each in file.read_text().split()] if file.exists() else []


@pytest.fixture
async def shop(project, endpoint):
    async with AsyncExitStack() as stack:
        yield Shop(project.write(FILES), stack)


@pytest.fixture
async def shop_url(shop):
    return (await shop.serve()).http_url


@pytest.fixture
def npm_package(require):
    """`npm_package("name@version")` gives a cached folder in which that package is installed."""
    npm = require("npm")

    def install(package):
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "neuro-net", "npm")
        folder = cache / package.replace("/", "-")
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "installed").exists():
                options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
                subprocess.run([npm, "install", "--prefix", folder, *options, package], check=True)
                (folder / "installed").touch()
        return folder

    return install
