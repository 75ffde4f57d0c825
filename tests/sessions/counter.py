"""A project whose tools write down each time that they run, and a model for it."""

import asyncio

from neuro_net.testing import Call, Reply

NETWORK = """
    llm_config { model_name = gpt-4o }
    tools = [
      { name = desk, description = "Serves customers.", instructions = "desk"
        max_message_history = ${?kept}
        tools = [charge, refund, slow, slow_refund, remember, back_office] }
      { name = back_office, description = "Handles refunds.", instructions = "back office", tools = [refund] }
      { name = charge, class = coded_tools.till.charge }
      { name = slow, class = coded_tools.till.slow }
      { name = remember, class = coded_tools.till.remember }
      { name = refund, class = coded_tools.till.refund
        hitl_config { requires_human_approval = true, confirmation_prompt = "Refund it?" } }
      { name = slow_refund, class = coded_tools.till.slow, hitl_config { requires_human_approval = true } }
    ]
"""

TOOLS = '''
    import asyncio
    from pathlib import Path

    from neuro_net import tool

    ROOT = Path(__file__).parents[1]

    def note(line):
        with (ROOT / "ledger").open("a") as ledger:
            ledger.write(line + "\\n")

    @tool
    async def charge(order: str) -> str:
        """Charge for an order."""
        note(f"charge {order}")
        return "charged"

    @tool
    async def refund(order: str, sly_data: dict) -> str:
        """Refund an order."""
        note(f"refund {order} {sly_data.get('card', '')}".strip())
        await asyncio.sleep(0.02)
        return "refunded"

    @tool
    async def slow(order: str) -> str:
        """Wait until the file `go` exists."""
        note(f"began {order}")
        try:
            while not (ROOT / "go").exists():
                await asyncio.sleep(0.01)
        finally:
            note(f"ended {order}")
        return "slow output"

    @tool
    async def remember(order: str, variables) -> str:
        """Remember an order."""
        variables["orders"] = [*variables.get("orders", []), order]
        variables["_hidden"] = "private-value"
        return "remembered"
'''

FILES = {"registries/main.hocon": NETWORK, "coded_tools/till.py": TOOLS}


def clerk(request):
    """`do TOOL:ORDER ...` calls tools, `fail` fails, `wait N` is slow, and anything else is echoed."""
    if request.results:
        return f"done: {', '.join(request.results)}"
    if request.system == "back office":
        return Call("refund", {"order": request.last.split("'")[1]})
    match request.last.split():
        case ["do", *calls]:
            pairs = [each.split(":") for each in calls]
            return [Call(name, {"inquiry" if name == "back_office" else "order": at}) for name, at in pairs]
        case ["fail"]:
            return Reply("no", status=400)
        case ["wait", seconds, *_]:
            return Reply(f"heard {request.last}", delay=float(seconds))
    return f"heard {request.last}"


class Ledger:
    def __init__(self, root):
        self.root = root

    @property
    def lines(self):
        file = self.root / "ledger"
        return file.read_text().splitlines() if file.exists() else []

    async def reached(self, line):
        async with asyncio.timeout(30):
            while line not in self.lines:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    def release(self):
        (self.root / "go").touch()


def asked(session):
    return [each["text"] for each in session.messages if each["role"] == "user"]


async def collect(events):
    return [each async for each in events]


async def until(check):
    async with asyncio.timeout(30):
        while not (found := await check()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return found
