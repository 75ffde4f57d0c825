# mypy: ignore-errors
"""The workloads on agno's own server, in agno's environment: `python agno_server.py PORT`."""

import sys

import uvicorn
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from agno.run import RunContext

MODEL = OpenAIChat(id="gpt-5.2")
HISTORY = [
    {"role": ("user", "assistant")[n % 2], "content": f"This is message {n} of a long talk."}
    for n in range(20)
]


def agent(id, instructions="desk", **options):
    return Agent(id=id, model=MODEL, system_message=instructions, telemetry=False, **options)


async def lookup(key: str, run_context: RunContext) -> str:
    """Looks up a key."""
    return f"{key} for {run_context.dependencies['user']} after 0 hooks"


def branch(name):
    """An agent as a tool, which makes the same model calls as the other servers' tree."""
    inner = agent(name, name, tools=[lookup])

    async def ask(key: str, run_context: RunContext) -> str:
        """Looks up a key."""
        return (await inner.arun(f"The key is '{key}'.", dependencies=run_context.dependencies)).content

    ask.__name__ = name
    return ask


if __name__ == "__main__":
    agents = [
        agent("single"),
        agent("tree", tools=[branch(name) for name in ("red", "green", "blue")]),
        agent("stack", tools=[lookup], additional_input=HISTORY),
    ]
    app = AgentOS(agents=agents, telemetry=False).get_app()
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=False)
