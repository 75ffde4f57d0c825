from contextlib import AsyncExitStack

import pytest
from playwright.async_api import async_playwright, expect

from neuro_net.config.settings import Settings
from neuro_net.server import Server

QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
PATIENCE_MS = 60_000

FILES = {
    "registries/main.hocon": """
        llm_config { model_name = gpt-4o, max_retries = 0 }
        metadata.sample_queries = ["Where is my order?"]
        tools = [
          { name = desk, instructions = "Help.", tools = [clerk, refund, chore]
            function {
              description = "Ask away."
              sly_data_schema {
                type = object, required = [customer]
                properties { customer.type = integer, tier.enum = [basic, gold], api_key.type = string }
              }
            } }
          { name = clerk, description = "Looks things up.", instructions = "Look.", tools = [chore]
            middleware = [{ class = coded_tools.shop.Polite }, { class = coded_tools.shop.Strict }] }
          { name = chore, class = coded_tools.shop.chore }
          { name = refund, class = coded_tools.shop.refund, hitl_config.requires_human_approval = true }
        ]
    """,
    "coded_tools/shop.py": '''
        import asyncio
        from pathlib import Path

        from langchain.agents.middleware import AgentMiddleware
        from langchain_core.messages import ToolMessage

        from neuro_net import tool

        @tool
        async def chore(sly_data: dict, progress_reporter, wait: bool = False, reports: int = 0) -> str:
            """Do a chore."""
            for number in range(reports):
                await progress_reporter.async_report_progress({}, f"Report {number}")
                await asyncio.sleep(0 if number % 10 else 0.001)
            while wait and not (Path(__file__).parents[1] / "go").exists():
                await asyncio.sleep(0.01)
            return repr(sly_data)

        @tool
        def refund(order: int, amount: int, note: str = "") -> str:
            """Pay money back."""
            return f"refunded {amount} on {order}"

        class Polite(AgentMiddleware):
            async def awrap_model_call(self, request, handler):
                return await handler(request.override(system_prompt="Look, please."))

        class Strict(AgentMiddleware):
            async def awrap_tool_call(self, request, handler):
                return ToolMessage("Not today.", tool_call_id=request.tool_call["id"])
    ''',
}


@pytest.fixture
async def visit(project, endpoint, require):
    """`await visit(files, **settings)` gives the page of a new server. A script's error fails the test."""
    chromium, faults = require("chromium"), []
    expect.set_options(timeout=PATIENCE_MS)
    async with AsyncExitStack() as stack:

        async def visit(files=None, **settings):
            project.write(FILES | (files or {}))
            settings = Settings.load(
                registry=str(project.registries), grpc_port=0, grace_seconds=0, **settings
            )
            server = await stack.enter_async_context(Server.start(settings))
            playwright = await stack.enter_async_context(async_playwright())
            browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
            stack.push_async_callback(browser.close)
            page = await browser.new_page(viewport={"width": 1440, "height": 1000})
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
            page.on("request", lambda sent: sent.url.startswith(server.http_url) or faults.append(sent.url))
            await page.goto(f"{server.http_url}/ui")
            return page

        yield visit
    assert not faults


@pytest.fixture
async def page(visit):
    page = await visit()
    await expect(page.locator("#welcome")).to_contain_text("Ask away.")
    return page
