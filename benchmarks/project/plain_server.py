"""The workloads as one would serve them by hand: `python plain_server.py PORT`.

Each agent is compiled once, and all share one model client. It has no events, usage or limits.
"""

import sys
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any

import uvloop
from aiohttp import web
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.tools import BaseTool, tool
from langchain_openai import ChatOpenAI

MODEL = ChatOpenAI(model="gpt-5.2", use_responses_api=False)
sly_data: ContextVar[dict[str, Any]] = ContextVar("sly_data")


class PassThrough(AgentMiddleware):
    async def abefore_model(self, state: Any, runtime: Any) -> None:
        sly_data.get()["hooks"] += 1

    async def aafter_model(self, state: Any, runtime: Any) -> None:
        sly_data.get()["hooks"] += 1

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        sly_data.get()["hooks"] += 1
        return await handler(request)


def agent(
    instructions: str, tools: Sequence[BaseTool] = (), middleware: Sequence[AgentMiddleware] = ()
) -> Callable[[Any], Awaitable[str]]:
    graph = create_agent(MODEL, tools, system_prompt=instructions, middleware=middleware)

    async def answer(messages: Any) -> str:
        return str((await graph.ainvoke({"messages": messages}))["messages"][-1].content)

    return answer


@tool
async def lookup(key: str) -> str:
    """Looks up a key."""
    return f"{key} for {sly_data.get()['user']} after {sly_data.get()['hooks']} hooks"


def branch(name: str) -> BaseTool:
    answer = agent(name, [lookup])

    @tool(name)
    async def ask(key: str) -> str:
        """Looks up a key."""
        return await answer(f"The key is '{key}'.")

    return ask


AGENTS = {
    "single": agent("desk"),
    "tree": agent("desk", [branch(name) for name in ("red", "green", "blue")]),
    "stack": agent("desk", [lookup], [type(f"Layer{n}", (PassThrough,), {})() for n in range(5)]),
}


async def chat(request: web.Request) -> web.Response:
    body = await request.json()
    sly_data.set(body["sly_data"] | {"hooks": 0})
    return web.Response(text=await AGENTS[request.match_info["name"]](list(map(tuple, body["messages"]))))


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/{name}", chat)
    port, loop = int(sys.argv[1]), uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=port, backlog=1024, access_log=None, loop=loop)
