import copy
import random

import pytest

from neuro_net.config.network import load_middleware, load_network, parse_network
from neuro_net.errors import ConfigError

CLERK = "{ name = clerk, description = d, instructions = i }"


@pytest.fixture
def loaded(project):
    def loaded(text, files=None):
        project.write({"registries/main.hocon": text, **(files or {})})
        return load_network("main", project.registries / "main.hocon", project.root)

    return loaded


@pytest.fixture
def spec(loaded):
    def spec(text, files=None):
        result = loaded(text, files)
        assert result.problems == ()
        return result.spec

    return spec


def desk(keys="", top="", others=""):
    """The front man's keys are on line 3."""
    return f"{top}\nagents = [{{ name = desk, instructions = i\n{keys}\n}}\n{others}\n]"


def test_agents_and_tools_are_one_list(spec):
    network = spec("""
        description = Orders, entry_point = "a/desk"
        middleware = [{ class = m.Outer }]
        tools = [{ name = refund, class = orders.refund }]
        agents = [
          { name = old, function { name = clerk, description = d }, instructions = i, tools = ["a/desk"] }
          { name = "a/desk", description = Front, instructions = i, args.tools { pay = refund }
            tools = [old, clerk, "/other", "https://host/net", { url = "https://host/x", tools = [t] }] }
        ]""")
    front = network.front_man
    assert [node.name for node in network.nodes] == ["clerk", "a_desk", "refund"]
    assert (front.name, front.function.description, front.function.parameters) == ("a_desk", "Front", None)
    assert front.callees == ("clerk", "/other", "https://host/net", "refund")
    assert front.tools[-1].tools == ("t",)
    assert network.nodes[0].tools == ("a_desk",)
    assert network.metadata == {"description": "Orders"}
    assert (network.middleware[0].class_path, front.middleware) == ("m.Outer", ())


def test_a_property_of_true_or_false_becomes_an_object(spec):
    (node,) = spec(desk("function.parameters { type = object, properties { a = true, b = false } }")).nodes
    assert node.function.parameters["properties"] == {"a": {}, "b": {"not": {}}}


def test_defaults_are_inherited(spec):
    top = """max_iterations = 7, max_execution_seconds = 10 m, request_timeout_seconds = 0, verbose = true
        sly_data_schema { type = object, required = [a] }"""
    own = """tools = [clerk], max_execution_seconds = 500ms, max_message_history = 1, structure_formats = json
        function.sly_data_schema.required = [b]"""
    network = spec(desk(own, top, CLERK))
    front, clerk = network.nodes
    assert (front.max_steps, front.max_execution_seconds, clerk.max_execution_seconds) == (7, 0.5, 600)
    assert (network.request_timeout_seconds, front.max_message_history) == (None, None)
    assert front.structure_formats == ("json",)
    assert front.function.sly_data_schema == {"type": "object", "required": ["a", "b"]}
    assert clerk.function.sly_data_schema is None


@pytest.mark.parametrize(
    ("top", "own", "merged"),
    [
        ("fallbacks = [{model = a}]", "seed = 1", {"fallbacks": [{"model": "a"}], "seed": 1}),
        ("fallbacks = [{model = a}], seed = 1", "model_name = b", {"seed": 1, "model_name": "b"}),
        ("model_name = a", "fallbacks = [{model = b}]", {"fallbacks": [{"model": "b"}]}),
        ("model_name = a, base_url = u", "model = b", {"base_url": "u", "model": "b"}),
        (
            "model = a, base_url = u",
            "class = openai, model = b",
            {"base_url": "u", "class": "openai", "model": "b"},
        ),
        (
            "class = openai, model = a, api_key = k, max_tokens = 9",
            "class = ollama",
            {"max_tokens": 9, "class": "ollama"},
        ),
        ("class = openai, base_url = u", 'model = "anthropic:b"', {"model": "anthropic:b"}),
        ("x { a = 1, b = true, c = 1 }", 'x { a = "2", b = "false" }', {"x": {"a": 2, "b": False, "c": 1}}),
    ],
)
def test_llm_config_is_merged(spec, top, own, merged):
    assert spec(desk(f"llm_config {{ {own} }}", f"llm_config {{ {top} }}")).front_man.llm_config == merged


def test_commondefs(spec):
    top = """commondefs {
          replacement_values { call { description = "For {who}" }, steps = 5 }
          replacement_strings { who = "{kind} people", kind = all, none = "" }
        }
        llm_config.model_name = steps"""
    front = spec(desk('function = call, max_steps = steps, command = "{who} {none} {x}"', top)).front_man
    assert (front.function.description, front.max_steps) == ("For all people", 5)
    assert (front.command, front.llm_config) == ("all people {none} {x}", {"model_name": "steps"})


def test_allow_forms(spec):
    allow = spec(
        desk("""allow { sly_data = [a], to_upstream.sly_data { a = true, b = c, d = false, e = no }
            from_downstream { sly_data = true, reporting { "/x" = true, "/y" = false } } }""")
    ).front_man.allow
    assert (allow.to_downstream.sly_data, allow.to_upstream.sly_data) == ({"a": "a"}, {"a": "a", "b": "c"})
    assert (allow.from_downstream.sly_data, allow.from_downstream.messages) == (True, ("/x",))


def test_parameters_become_json_schema(spec):
    written = """function.parameters.properties {
        type { type = array, items { type = object, properties.n { type = int, enum = [1], default = 1 } } }
        x { anyOf = [{ type = [float, bool] }], default { type = int } } }"""
    count = {"type": "integer", "enum": [1], "default": 1}
    assert spec(desk(written)).front_man.function.parameters == {
        "type": "object",
        "properties": {
            "type": {"type": "array", "items": {"type": "object", "properties": {"n": count}}},
            "x": {"anyOf": [{"type": ["number", "boolean"]}], "default": {"type": "int"}},
        },
    }
    bare = spec(desk("function.parameters.n.type = int")).front_man.function.parameters
    assert bare == {"type": "object", "properties": {"n": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("middlewares = []", "did you mean 'middleware'"),
        ("Middleware = []", "did you mean 'middleware'"),
        ("middleware_list = []", "did you mean 'middleware'"),
        ("clas = a.B", "did you mean 'class'"),
        ("arg {}", "did you mean 'args'"),
        ("tolos = []", "did you mean 'tools'"),
        ("middleware = [{ class = a.B, arg {} }]", "did you mean 'args'"),
        ("middleware = [{ class = a.B, label = x }]", "unknown key 'label'"),
        ("middleware = [{ args {} }]", "'class' is missing"),
        ("middleware = [{ class = a.B, checkpointer {} }]", "'checkpointer.class' is missing"),
        ("middleware = [a.B]", "should be an object"),
        ("middleware { class = a.B }", "should be a list"),
        ("hitl_config { requires_human_aproval = true }", "did you mean 'requires_human_approval'"),
        ("required_scope = [a]", "did you mean 'required_scopes'"),
        ("function.middleware = []", "no effect in 'function'"),
        ("function.descripton = x", "did you mean 'description'"),
        ("llm_config.middleware = []", "no effect in 'llm_config'"),
        ("llm_config.fallbacks = [{ middleware = [{ class = a.B }] }]", "no effect"),
        ("args.middleware = [{ class = a.B }]", "no effect"),
        ("allow.everything = true", "unknown key 'everything'"),
        ("allow.to_upstream.slydata = true", "did you mean 'sly_data'"),
        ("allow.to_upstream.sly_data = key", "'allow.to_upstream.sly_data' should be true, false"),
        ("max_steps = many", "'max_steps' should be a whole number"),
        ("max_steps = true", "'max_steps' should be a number"),
        ("max_execution_seconds = 0", "greater than 0"),
        ("max_execution_seconds = 5 moons", "duration"),
        ("command = 5", "should be text"),
        ("tools = [desc]", "unknown tool 'desc'; did you mean 'desk'"),
        ("args.tools = [nobody]", "unknown tool"),
        ("function.parameters.properties.a.type = strng", "did you mean 'string'"),
        ("function.parameters.properties.a.type = array", "needs 'items'"),
        ("function.parameters.properties.a = string", "should be a schema"),
        ("function.parameters { properties.a {}, requried = [a] }", "did you mean 'required'"),
        ("function.parameters { properties.town {}, required = [twn] }", "did you mean 'town'"),
        ('function.parameters.properties.a { "$ref" = "other.json" }', "point within"),
        ("function.parameters.properties.a.dependencies = [b]", "at 'properties.a.dependencies'"),
        ("function.parameters.properties.a.minLength = -1", "not valid JSON Schema"),
        ('function.parameters.properties.a.pattern = "(?a)x"', "not valid JSON Schema"),
        ('function.parameters { type = object, "$schema" = "urn:other" }', "not valid JSON Schema"),
    ],
)
def test_a_fault_in_an_agent_is_one_error(loaded, keys, words):
    result = loaded(desk(keys))
    (problem,) = result.problems
    assert (problem.warning, problem.line) == (False, 3)
    assert problem.message.startswith("agent 'desk': ")
    assert words in problem.message
    assert result.spec.front_man.name == "desk"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (desk(top="middlewares = []"), "did you mean 'middleware'"),
        (desk(top="required_scopes = [a]"), "not supported"),
        (desk(top="entry_point = dsk"), "did you mean 'desk'"),
        (desk("tools = [clerk]", "max_steps = 0", CLERK), "greater than 0"),
        (desk("tools = [desk]"), "needs a 'description'"),
        (desk(others=CLERK), "agent 'clerk': it is unreachable"),
        (desk("tools = [clerk]", others=f"{CLERK}\n{CLERK}"), "another node on line 5"),
        (
            desk("tools = [t]", others="{ name = t, class = a.B, middleware = [{ class = a.C }] }"),
            "never run",
        ),
        ("tools = [{ name = t, class = a.B }]", "front man must be an agent"),
        ('tools = [{ name = t, instructions = " " }]', "needs 'instructions'"),
        ('tools = [{ name = "a b", instructions = i }]', "only letters"),
        ("tools = [{ instructions = i }]", "'name' is missing"),
        ("", "needs a list"),
        ("[1]", "should be an object"),
    ],
)
def test_a_fault_in_a_network_is_one_error(loaded, text, words):
    (problem,) = loaded(text).problems
    assert words in problem.message
    assert problem.line
    assert not problem.warning


def test_harmless_keys_pass(loaded):
    top = "instructions = a, instructions_prefix = b, aaosa_command = c, pii_middleware = [], tool = d"
    (problem,) = loaded(desk("colour = ${tool}", top)).problems
    assert problem.warning
    assert "colour" in problem.message


def test_all_problems_come_at_once_with_what_is_valid(loaded):
    result = loaded(
        desk("tools = [t, u, v], max_steps = x", others="{ name = t, class = a.B }\n{ name = u, class = 5 }")
    )
    assert [problem.line for problem in result.problems] == [3, 3, 6]
    assert [node.name for node in result.spec.nodes] == ["desk", "t"]
    assert result.spec.front_man.tools == ("t",)


def test_specs_know_their_sources_but_do_not_compare_them(spec):
    files = {"shared.hocon": "llm_config {\n  model_name = m\n}\nguard { class = a.B\n  args.label = x }"}
    text = desk("middleware = [${guard}], llm_config.seed = 1", 'include "shared.hocon"')
    network = spec(text, files)
    front = network.front_man
    sources = (
        front.middleware[0].source.at("args", "label"),
        front.source.at("llm_config", "model_name"),
        front.source.at("llm_config", "seed"),
    )
    problems = [source.problem("bad") for source in sources]
    assert [(p.file.name, p.line) for p in problems] == [
        ("shared.hocon", 5),
        ("shared.hocon", 2),
        ("main.hocon", 3),
    ]
    assert {problem.message for problem in problems} == {"agent 'desk': bad"}
    assert spec("\n\n" + text) == network != spec(text.replace("seed = 1", "seed = 2"))


def test_a_broken_include_is_among_the_files(loaded, project):
    result = loaded('include "i.hocon"', {"registries/i.hocon": "\n}"})
    assert (result.spec, result.problems[0].line) == (None, 2)
    assert project.registries / "i.hocon" in result.files


def test_server_wide_middleware(project):
    project.write(
        {"good.yaml": "middleware:\n- class: a.B", "bad.hocon": "middlewares = []", "none.hocon": ""}
    )
    assert [each.class_path for each in load_middleware(project.root / "good.yaml", project.root)] == ["a.B"]
    for name, words in (("bad", "did you mean"), ("none", "no 'middleware'"), ("absent", "cannot be read")):
        with pytest.raises(ConfigError, match=words):
            load_middleware(project.root / f"{name}.hocon", project.root)


NETWORK = {
    "commondefs": {"replacement_values": {"v": {"a": 1}}, "replacement_strings": {"s": "t"}},
    "llm_config": {"class": "openai", "model_name": "m", "temperature": 0},
    "metadata": {"description": "d", "tags": ["t"]},
    "sly_data_schema": {"required": ["a"]},
    "entry_point": "desk",
    "max_steps": 5,
    "request_timeout_seconds": "5s",
    "agents": [
        {
            "name": "desk",
            "instructions": "${HOME}",
            "function": {"name": "desk", "invocation": "event", "sly_data_schema": {"required": ["b"]}},
            "tools": ["t", {"url": "u"}],
            "args": {"tools": ["t"]},
            "llm_config": {"class": "ollama", "temperature": "1"},
            "allow": {"sly_data": ["a"], "from_downstream": {"messages": ["/x"]}},
            "middleware": [{"class": "a.B", "args": {}, "allow": {"reservations": True}}],
        },
        {
            "name": "t",
            "class": "a.B",
            "function": {
                "parameters": {"type": "object", "properties": {"a": {"type": "int"}}, "required": ["a"]}
            },
        },
    ],
}


def test_plain_data_is_taken_literally_and_left_alone():
    before = copy.deepcopy(NETWORK)
    result = parse_network("n", NETWORK)
    assert (result.problems, result.spec.front_man.instructions) == ((), "${HOME}")
    assert before == NETWORK


def test_data_that_contains_itself_is_refused():
    data = {}
    data["tools"] = [data]
    assert "contains itself" in parse_network("n", data).problems[0].message


def slots(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from slots(value)


def test_wrong_values_anywhere_give_problems_or_a_sound_spec():
    chance = random.Random(1)
    wrong = [None, True, -1, 1e400, 10**400, "", "v", "²", [], [[]], [None], [{}], {}, {"a": []}, {1: 2}]
    for _ in range(1500):
        data = copy.deepcopy(NETWORK)
        for holder, key in chance.sample(list(slots(data)), chance.randint(1, 2)):
            holder[key] = chance.choice(wrong)
        result = parse_network("n", data)
        assert result.spec or result.problems
        if result.spec:
            names = {node.name for node in result.spec.nodes}
            assert result.spec.front_man.name in names
            assert all(names.issuperset(node.callees) for node in result.spec.nodes)
