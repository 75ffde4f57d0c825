"""A served network for the tests of our HTTP API and of OpenAI's."""

import asyncio
from contextlib import asynccontextmanager

from neuro_net.config.settings import Settings
from neuro_net.server import Server

NETWORK = """
    llm_config { model_name = gpt-4o, max_retries = 0 }
    tools = [
      { name = desk, description = "Ask away.", instructions = "Help.", tools = [chore, refund]
        allow.to_upstream.sly_data = true }
      { name = chore, class = coded_tools.chores.chore }
      { name = refund, class = coded_tools.chores.refund, hitl_config { requires_human_approval = true } }
    ]
"""

TOOLS = '''
    import asyncio
    import threading
    from pathlib import Path

    from neuro_net import tool

    ROOT = Path(__file__).parents[1]

    def note(line):
        with (ROOT / "notes").open("a") as notes:
            print(line, file=notes)

    @tool
    async def chore(sly_data: dict, wait: bool = False) -> str:
        """Do a chore."""
        note("chore")
        if sly_data.get("lock"):
            sly_data["lock"] = threading.Lock()
        try:
            while wait and not (ROOT / "go").exists():
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            note("cancelled")
            raise
        return "done"

    @tool
    def refund(amount: int) -> str:
        """Pay money back."""
        note(f"refund {amount}")
        return f"refunded {amount}"
'''

# What a careless writer of server-sent events would let out of its frame.
AWKWARD = 'one\n\ndata: {"type": "error"}\r\nid: 9\u2028two\x85\u2029 é 🙂'


class Desk:
    def __init__(self, url, root):
        self.url, self._root = url, root

    @property
    def notes(self):
        """What the tools have done."""
        notes = self._root / "notes"
        return notes.read_text().splitlines() if notes.exists() else []

    async def noted(self, line):
        async with asyncio.timeout(30):
            while line not in self.notes:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    def release(self):
        (self._root / "go").touch()


@asynccontextmanager
async def serving(project, files):
    project.write({"coded_tools/chores.py": TOOLS, **files})
    settings = Settings.load(registry=str(project.registries), grpc_port=0, reload=False, grace_seconds=0)
    async with Server.start(settings) as server:
        yield Desk(server.http_url, project.root)
