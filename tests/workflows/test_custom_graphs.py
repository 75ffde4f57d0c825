import pytest

from neuro_net import TurnError
from neuro_net.events import Decision

GRAPHS = """
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from kit import ran


def chain(*nodes, **options):
    named = [(f"n{at}", each) for at, each in enumerate(nodes)]
    return StateGraph(MessagesState, **options).add_sequence(named).add_edge(START, "n0")


def count(state):
    ran.append("count")


def repeat(state):
    ran.append(state["messages"][-1].text)
    return {"messages": [("ai", state["messages"][-1].text + " from lee@example.org")]}


async def ask(state):
    return {"messages": [("ai", f"{interrupt('Size?')} {interrupt({'question': 'Colour?'})}")]}


def fail(state):
    raise ValueError("no luck")


@dataclass
class Context:
    model: Any
    sly_data: dict


async def consult(state, runtime):
    ran.append(runtime.context.sly_data["key"])
    return {"messages": [await runtime.context.model.ainvoke(state["messages"])]}


echo = chain(repeat)
compiled = chain(repeat).compile(checkpointer=InMemorySaver())
asking = chain(count, ask)
nested = chain(count, chain(count, ask).compile())
failing = chain(count, fail)
silent = chain(count)
consulting = chain(consult, context_schema=Context)
stopping = chain(count, repeat).compile(interrupt_before=["n1"])
"""


@pytest.fixture
def graph(flow):
    def graph(name, top="", keys=""):
        return flow(f"{top}\nagents = [{{ name = g, graph = graphs.{name}, {keys} }}]", {"graphs.py": GRAPHS})

    return graph


@pytest.mark.parametrize("name", ["echo", "compiled"])
async def test_middleware_sees_its_input_and_output(graph, name):
    main = graph(name, "middleware = [{ class = neuro_net.middleware.RedactionMiddleware }]")
    turn = await main.play("kim@example.org", trace=True)
    assert turn.last.text == turn.streamed == "[REDACTED_EMAIL] from [REDACTED_EMAIL]"
    assert "@example" not in turn.everything + str(main.ran)


@pytest.mark.parametrize("top", ["", "architecture = workflow", "middleware = [{ class = kit.Twice }]"])
@pytest.mark.parametrize(("name", "counts"), [("asking", 1), ("nested", 2)])
async def test_an_interrupt_survives_a_restart(graph, name, counts, top):
    main = graph(name, top)
    (size,) = (await main.chat()).approvals
    (colour,) = (await main.decide(Decision(size.id, text="large"))).approvals
    assert (size.prompt, colour.prompt) == ("Size?", "Colour?")
    assert (await main.decide(Decision(colour.id, text="red"))).text == "large red"
    assert main.ran == ["count"] * counts


@pytest.mark.parametrize(
    "retry", ["kit.Twice", "langchain.agents.middleware.ModelRetryMiddleware, args.initial_delay = 0"]
)
async def test_a_retry_does_not_run_it_again(graph, retry):
    main = graph("failing", f"middleware = [{{ class = {retry} }}]")
    with pytest.raises(TurnError, match="no luck"):
        await main.chat()
    assert main.ran == ["count"]


async def test_its_context_gets_the_model_and_live_objects(graph):
    main = graph("consulting", keys="instructions = wise")
    final = await main.chat(sly_data={"key": "k"})
    assert (final.text, final.usage.agents["g"].model_calls, main.ran) == ("wise done", 1, ["k"])


async def test_a_graph_without_an_answer_is_an_error(graph):
    with pytest.raises(TurnError, match="without a new AI message"):
        await graph("silent").chat()


@pytest.mark.parametrize(("name", "words"), [("count", "not a LangGraph"), ("stopping", "breakpoint")])
def test_what_cannot_run_does_not_load(graph, name, words):
    (problem,) = graph(name).problems
    assert words in problem.message
