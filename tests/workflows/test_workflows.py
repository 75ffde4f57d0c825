import json
import random

import pytest

from neuro_net import TurnError
from neuro_net.config.schema import END, START, EdgeSpec
from neuro_net.errors import Code
from neuro_net.events import Decision
from neuro_net.runtime.workflows.joins import Joins
from neuro_net.testing import Call, Reply

REDACT = "middleware = [{ class = neuro_net.middleware.RedactionMiddleware, args { types = [email] } }]"
CENSOR = "middleware = [{ class = kit.Censor }]"
HITL = "langchain.agents.middleware.HumanInTheLoopMiddleware"
GATE = "hitl_config.requires_human_approval = true"
SHOWN = "streaming_config.show_output_to_user = true"
HIDDEN = "streaming_config.show_output_to_user = false"


def workflow(paths, top="", extra="", **nodes):
    """`paths` are chains such as "START a b END". A node is an agent, unless its keys say otherwise."""
    chains = [path.split() for path in paths.split(",")]
    names = dict.fromkeys(name for chain in chains for name in chain if name not in ("START", "END"))
    names |= dict.fromkeys(nodes)
    listed = "\n".join(f"{{ name = {name}, instructions = {name}, {nodes.get(name, '')} }}" for name in names)
    edges = "\n".join(
        f"{{ from = {a}, to = {b} }}"
        for chain in chains
        for a, b in zip(chain, chain[1:], strict=False)  # noqa: RUF007
    )
    return f"{top}\nagents = [\n{listed}\n]\nedges = [\n{edges}\n{extra}\n]"


def choice(start, condition, outputs, kind="expression"):
    keys = f'condition = "{condition}", condition_type = {kind}'
    return f"{{ from = {start}, {keys}, possible_outputs = [{outputs}] }}"


async def test_a_sequence_hands_outputs_on_and_streams_only_its_answer(flow, endpoint):
    main = flow(workflow("START a b c END", c="dependencies = [{ agent = a }]"))
    turn = await main.play("question")
    assert [each.last for each in endpoint.requests] == ["question", *["Output of a:\na done"] * 2]
    assert (turn.last.text, turn.streamed) == ("c done", "c done")
    assert {each.origin for each in turn.of("token")} == {("workflow", "c")}
    assert {name: each.model_calls for name, each in turn.last.usage.agents.items()} == dict.fromkeys(
        "abc", 1
    )
    await main.chat("more", chat_context=turn.last.chat_context)
    assert [each["content"] for each in endpoint.requests[3].messages] == ["a", "question", "c done", "more"]


@pytest.mark.parametrize(
    ("paths", "extra", "rounds"),
    [
        ("START a j END, START b c d j", "", ["ab", "c", "d", "j"]),
        ("START a j k END, START b c j, START d k", "", ["abd", "c", "j", "k"]),
        ("START a j END, START b, c j, d j", choice("b", "c", "c, d"), ["ab", "c", "j"]),
        ("START a j END, START b, c j", choice("b", "END", "c, END"), ["ab", "j"]),
        (
            "START a j END, START b, c b",
            choice("b", "{{ 'c' if b.runs < 2 else 'j' }}", "c, j"),
            ["ab", "c", "b", "j"],
        ),
        (
            "START p a j, p b c j",
            choice("j", "{{ 'p' if j.runs < 2 else 'END' }}", "p, END"),
            ["p", "ab", "c", "j"] * 2,
        ),
    ],
)
async def test_a_join_runs_once_after_every_branch_that_was_taken(flow, endpoint, role, paths, extra, rounds):
    await flow(workflow(paths, extra=extra)).chat()
    order = [role(each) for each in endpoint.requests]
    assert ["".join(sorted(order.pop(0) for _ in names)) for names in rounds] == rounds
    assert not order


def test_without_a_loop_each_step_runs_once_and_after_all_that_lead_to_it():
    chance = random.Random(6)
    for _ in range(300):
        names = [START, *map(str, range(chance.randint(2, 12))), END]
        after = {name: set() for name in names}
        for at, name in enumerate(names[1:], 1):
            for earlier in chance.sample(names[:at], min(at, chance.randint(1, 3))):
                after[earlier].add(name)
        joins = Joins([EdgeSpec(start=name, to=tuple(targets)) for name, targets in after.items()])
        due, done = [START], []
        while ready := joins.ready(due):
            assert not set(ready) & set(done)
            done += ready
            taken = (each for name in ready for each in sorted(after[name]) if chance.random() < 0.8)
            due = list(dict.fromkeys([*(each for each in due if each not in ready), *taken]))
        assert all(not after[name] & set(done[:at]) for at, name in enumerate(done))


async def test_parallel_texts_are_never_mixed(flow, endpoint, role):
    endpoint.script = lambda request: f"{role(request)} " * 20
    turn = await flow(workflow("START a c END, START b c", a=SHOWN, b=SHOWN)).play()
    *views, answer = turn.streamed.split("\n\n")
    assert (sorted(views), answer, turn.last.text) == (["a " * 20, "b " * 20], "c " * 20, "c " * 20)
    assert all(set(each.text.split()) <= {each.origin[-1]} for each in turn.of("token"))


@pytest.mark.parametrize(("top", "keys"), [("", ""), ("", SHOWN), (CENSOR, ""), (CENSOR, SHOWN)])
@pytest.mark.parametrize(
    ("paths", "answer"), [("START a END", "a done"), ("START a END, START b END", "a done\n\nb done")]
)
async def test_the_answer_is_sent_once(flow, top, keys, paths, answer):
    turn = await flow(workflow(paths, top, **dict.fromkeys(set("ab") & set(paths), keys))).play()
    assert turn.last.text == answer
    assert sorted(turn.streamed.strip().split("\n\n")) == answer.split("\n\n")


async def test_internal_outputs_can_be_kept_from_an_agent(flow, endpoint):
    keys = {
        "a": HIDDEN,
        "c": "prompt_config.include_internal_messages = false",
        "d": "prompt_config.include_history = false",
    }
    await flow(workflow("START a b c d END", **keys)).chat()
    assert [each.last for each in endpoint.requests[1:]] == [
        "Output of a:\na done",
        "Output of b:\nb done",
        "hi",
    ]


async def test_a_loop_ends_at_its_limit(flow, endpoint):
    main = flow(workflow("START a", "recursion_limit = 4", choice("a", "a", "a, END")))
    with pytest.raises(TurnError, match=r"more than 4 steps .* recursion_limit") as failure:
        await main.chat()
    assert (failure.value.code, len(endpoint.requests)) == (Code.LIMIT_EXCEEDED, 4)


async def test_an_expression_that_names_no_output_is_an_error(flow):
    with pytest.raises(TurnError, match="gave 'a done', which is not among"):
        await flow(workflow("START a, b END", extra=choice("a", "{{ a.output }}", "b, END"))).chat()


async def test_a_model_reads_a_literal_condition_inside_the_middleware(flow, endpoint, role):
    replies = iter(["nobody", '{"__root__": "c"}'])
    endpoint.script = lambda r: next(replies) if role(r) == "Choose" else f"{role(r)} done"
    edge = choice("a", "Tell secret {{ a.output }}", "b, c", "literal").replace(
        "] }", "], llm_model = gpt-4o }"
    )
    final = await flow(workflow("START a, b END, c END", CENSOR, edge)).chat()
    asked = endpoint.requests[1]
    assert (final.text, asked.model, final.usage.agents["a_route"].model_calls) == ("c done", "gpt-4o", 2)
    assert asked.last.endswith("Tell *** a done")


async def test_tools_are_steps(flow, endpoint, role):
    endpoint.script = lambda request: '{"order": "A7", "other": 1}'
    main = flow(
        workflow(
            "START a first second loud END",
            a="structured_output.schema { order = str, other = int }",
            first="class = kit.lookup",
            second='class = kit.lookup, inputs { order = "{{ first.output.order }}b", shop = north }',
            loud="class = kit.shout, inputs.text = second.output.order",
        )
    )
    turn = await main.play()
    assert (turn.last.text, turn.streamed, turn.last.usage.model_calls) == ("A7B", "A7B", 1)
    assert main.ran == ["lookup A7 main", "lookup A7b north"]


async def test_a_failed_step_fails_the_turn(flow, endpoint):
    turn = await flow(workflow("START t a END", t="class = kit.fail")).play()
    assert "the step t failed" in turn.last.message
    assert "out of stock" in turn.last.message
    assert not endpoint.requests


@pytest.mark.parametrize("trace", [False, True])
async def test_nothing_goes_round_network_wide_redaction(flow, endpoint, trace):
    text = workflow(
        "START a t END",
        f"{REDACT}\nvariables.asked = str",
        a=f'{SHOWN}, variable_assignments.asked = "{{{{ input }}}}"',
        t='class = kit.lookup, inputs.order = "{{ input }}"',
    )
    endpoint.script = [Reply(chunks=["write to kim@exa", "mple.org"])]
    main = flow(text)
    turn = await main.play("I am kim@example.org", trace=trace, activity=True)
    assert json.loads(turn.last.text) == {"order": "I am [REDACTED_EMAIL]", "owner": "[REDACTED_EMAIL]"}
    assert turn.last.variables == {"asked": "I am [REDACTED_EMAIL]"}
    assert "kim@" not in turn.everything + str(endpoint.requests) + str(main.ran)


async def test_a_guard_on_model_calls_alone_reads_the_input_and_a_tools_answer(flow):
    main = flow(workflow("START t END", CENSOR, t='class = kit.lookup, inputs.order = "{{ input }} secret"'))
    assert json.loads((await main.chat("a secret")).text)["order"] == "a *** ***"
    assert main.ran == ["lookup a *** secret main"]


async def test_a_first_steps_own_guard_cleans_the_history(flow):
    turn = await flow(workflow("START a b END", a=REDACT)).play("I am kim@example.org")
    assert [each["text"] for each in turn.last.chat_context["messages"]] == [
        "I am [REDACTED_EMAIL]",
        "b done",
    ]
    turn = await flow(workflow("START a END", a=REDACT)).play("I am kim@example.org", trace=True)
    assert "kim@" not in turn.everything


async def test_retrying_middleware_does_not_run_the_steps_again(flow):
    main = flow(workflow("START t a END", "middleware = [{ class = kit.Twice }]", t="class = kit.charge"))
    assert (await main.chat()).text == "a done"
    assert main.ran == ["charge"]


async def test_an_approval_in_a_parallel_branch_survives_a_restart(flow, endpoint, role):
    def script(request):
        if role(request) == "c" and not request.results:
            return Call("refund", {"order": "A7"})
        return f"{role(request)} done {request.results}"

    endpoint.script = script
    keys = {"t": "class = kit.charge", "c": "tools = [refund]", "refund": f"class = kit.lookup, {GATE}"}
    main = flow(workflow("START a t j END, START b c j, b d j", REDACT, d=GATE, **keys))
    paused = await main.chat("question")
    first, second = sorted(paused.approvals, key=lambda each: each.origin)
    assert (first.origin, second.origin) == (("workflow", "c", "refund"), ("workflow", "d"))
    assert (await main.decide(Decision(first.id))).approvals == (second,)
    final = await main.decide(Decision(second.id))
    assert final.text == "j done []"
    assert sorted(main.ran) == ["charge", "lookup A7 main"]
    assert sorted(map(role, endpoint.requests)) == list("abccdj")
    assert all(f"Output of {name}:" in endpoint.requests[-1].last for name in "abcdt")
    assert [each["text"] for each in final.chat_context["messages"]] == ["question", "j done []"]


@pytest.mark.parametrize(
    ("top", "keys"),
    [
        ("", GATE),
        (
            f"middleware = [{{ class = {HITL}, args.interrupt_on.t = true }}]",
            "",
        ),
    ],
)
async def test_a_tool_step_is_approved_edited_or_rejected(flow, top, keys):
    main = flow(workflow("START t END", top, t=f"class = kit.lookup, {keys}"))
    (approval,) = (await main.chat("A7")).approvals
    assert approval.args == {"order": "A7"}
    with pytest.raises(TurnError, match="a person rejected") as failure:
        await main.decide(Decision(approval.id, approve=False))
    assert (failure.value.code, main.ran) == (Code.BLOCKED, [])
    (approval,) = (await main.chat("A7")).approvals
    final = await main.decide(Decision(approval.id, args={"order": "B8"}))
    assert main.ran == ["lookup B8 main"]
    assert json.loads(final.text)["order"] == "B8"


async def test_workflows_call_and_are_called_by_other_networks(flow, endpoint):
    inner = workflow(
        "START x t END", "variables.n { type = int, default = 1 }", t=f"class = kit.charge, {GATE}"
    )
    text = workflow("START a far END", "variables.n { type = int, default = 5 }", far='network = "/inner"')
    main = flow(text, {"registries/inner.hocon": inner})
    (approval,) = (await main.chat()).approvals
    final = await main.decide(Decision(approval.id))
    assert (final.text, final.variables) == ("charged", {"n": 5})
    assert "a done" in endpoint.requests[1].last
    assert set(final.usage.agents) == {"a", "/inner/x"}


async def test_connectivity_shows_the_edges(flow):
    text = workflow("START a, b END, t END", extra=choice("a", "b", "b, t"), t="class = kit.charge")
    async with flow(text).open() as network:
        nodes = await (await network._opened()).connectivity("main")
    assert [(each.name, each.kind, each.tools) for each in nodes] == [
        ("workflow", "workflow", ("a",)),
        ("a", "llm_agent", ("b", "t")),
        ("b", "llm_agent", ()),
        ("t", "coded_tool", ()),
    ]


def instructing(text, **keys):
    return workflow("START a b END", **keys).replace("instructions = b", f'instructions = "{text}"')


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            workflow("START sort END", extra="{ from = sort, to = srot }"),
            "unknown node 'srot'; did you mean 'sort'",
        ),
        (workflow("START a END, b END"), "agent 'b': it is unreachable"),
        (workflow("START a END, b a"), "agent 'b': it cannot be reached"),
        (workflow("START a END, a b"), "agent 'b': it cannot reach the end"),
        (workflow("START a END", extra="{ from = END, to = a }"), "'from' cannot be END"),
        (workflow("START a END", extra="{ from = a, condition = x }"), "'possible_outputs'"),
        (workflow("START a END", extra="{ from = a, to = END, conditon = x }"), "did you mean 'condition'"),
        (workflow("START a", extra=choice("a", "a.output", "END")), "neither a template nor"),
        (workflow("START a b END", "entry_point = b"), "no edge from START leads there"),
        (workflow("START a b END", a="dependencies = [b]"), "no chain of edges leads from there"),
        (workflow("START a END", a=HIDDEN), "no step whose output the user may see"),
        (workflow("START a END", "architecture = tree"), "'edges' would have no effect"),
        (workflow("START a END", "api_version = v9"), "unknown api_version 'v9'"),
        (workflow("START a END", "protocols = [smtp]"), "'protocols' should be 'mcp'"),
        (workflow("START a END", "mesh.namespaces = x"), "did you mean 'namespace'"),
        (workflow("START a END", a="inputs.x = 1"), "only a step that is a tool"),
        (workflow("START t END", t="class = kit.lookup, inputs.ordr = 1"), "did you mean 'order'"),
        (workflow("START a END", a="agent_type = llm_agent, tools = [calculator]"), "has no tools"),
        (workflow("START a END", a="tools = [calculater]"), "did you mean 'calculator'"),
        (workflow("START a END", a="tool_choice = requird"), "did you mean 'required'"),
        (
            workflow("START a END", "variables.count = int", a="variable_assignments.cont = 1"),
            "did you mean 'count'",
        ),
        (workflow("START a END", "variables.n = int", a="variable_assignments.n = many"), "does not fit"),
        (workflow("START a END", "variables.n { type = int, default = x }"), "does not fit"),
        (workflow("START a END", a="structured_output.schema.n = itn"), "did you mean 'int'"),
        (workflow("START a END", a="structured_output = kit.charge"), "not a pydantic model"),
        (instructing("{{ aa.output }}"), "unknown agent or name 'aa'; did you mean 'a'"),
        (instructing("{{ a.ouput }}"), "did you mean 'output'"),
        (instructing("{{ a.output.team }}"), "give that agent a structured_output"),
        (instructing("{{ a.output.taem }}", a="structured_output.schema.team = str"), "did you mean 'team'"),
        (instructing("{{ a.output[0].titel }}", a="structured_output = kit.Tags"), "did you mean 'title'"),
        (instructing("{{ variables.cont }}", top="variables.count = int"), "did you mean 'count'"),
        (instructing("{{ sly_data.token }}"), "unknown agent or name 'sly_data'"),
        (instructing("{{ a.output }"), "is not closed"),
        (instructing("{% if a.runs %}"), "endif"),
    ],
)
def test_a_fault_is_one_error_with_its_line(flow, text, words):
    (problem,) = flow(text).problems
    assert words in problem.message
    assert problem.line
    assert not problem.warning
