"""Small networks for these tests."""

import sys

from neuro_net.events import Error, Token

TOOLS = '''
from neuro_net import tool

calls = []


@tool
def lookup(sly_data) -> str:
    """Look up an order."""
    calls.append("lookup")
    return f"shipped{sly_data.get('pin', '')}"


@tool
def erase() -> str:
    """Erase all records."""
    calls.append("erase")
    return "erased"


@tool
def flaky() -> str:
    """Fail the first time."""
    calls.append("flaky")
    if calls.count("flaky") == 1:
        raise ConnectionError("down")
    return "up"
'''


def entry(name, args="", package="neuro_net.middleware"):
    return f"{{ class = {package}.{name}, args {{ {args} }} }}"


async def desk(load, *entries, code="", model="gpt-4o", own=""):
    """One agent with three tools, under network-wide middleware. `code` is the module `mine`."""
    return await load(
        f"""
        llm_config {{ model_name = "{model}", max_retries = 0 }}
        middleware = [{", ".join(entries)}]
        agents = [{{ name = desk, description = d, instructions = "Be brief.", tools = [lookup, erase, flaky]
                     middleware = [{own}] }}]
        tools = [{{ name = lookup, class = shop.lookup }}, {{ name = erase, class = shop.erase }}
                 {{ name = flaky, class = shop.flaky }}]
        """,
        {"shop.py": TOOLS, "mine.py": code},
    )


async def tree(load, everywhere="", front="", leaves="", leaf_model="gpt-4o"):
    """A front man and two agents. With no script they run in parallel, and a turn makes 4 model calls."""
    leaf = (
        f'description = d, instructions = i, middleware = [{leaves}], llm_config.model_name = "{leaf_model}"'
    )
    return await load(
        f"""
        llm_config {{ model_name = gpt-4o }}
        middleware = [{everywhere}]
        agents = [{{ name = desk, description = d, instructions = i, tools = [a, b], middleware = [{front}] }}
                  {{ name = a, {leaf} }}, {{ name = b, {leaf} }}]
        """
    )


def tools_run():
    return sys.modules["shop"].calls


async def streamed(network, text="hello", **options):
    """The tokens and the Final of a turn that must succeed."""
    *events, last = [event async for event in network.stream(text, **options)]
    assert not isinstance(last, Error), last
    return [event.text for event in events if isinstance(event, Token)], last


def conversation(*texts):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[index % 2], "text": text} for index, text in enumerate(texts)]}
