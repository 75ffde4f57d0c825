import json
import random
from datetime import date
from types import SimpleNamespace

import pytest

from neuro_net.config.network import parse_network
from neuro_net.config.source import Source
from neuro_net.context import Caller
from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.runtime.templates import Templates
from neuro_net.runtime.variables import Variables

AGENTS = [{"name": "my-agent", "instructions": "i"}]
PLAIN = parse_network("n", {"agents": AGENTS}).spec
TYPED = parse_network("n", {"agents": AGENTS, "variables": {"v": "any"}}).spec


def render(text, value=None, spec=TYPED):
    template = Templates(spec, {"my-agent": {}}).compile(text, Source(), "it")
    frame = SimpleNamespace(
        run=SimpleNamespace(caller=Caller("acme", "kim", claims={"role": "chief", "id": "forged"})),
        network=SimpleNamespace(spec=spec),
        variables=Variables({"v": value, "undeclared": 1}),
        outputs={"my-agent": {"output": {"items": [1, 2]}, "runs": 1}},
    )
    return template.text(frame) if template else text


@pytest.mark.parametrize(
    ("text", "value", "shown"),
    [
        ("{{ my-agent.output.items }} {{ my-agent.runs }}", None, "[1,2] 1"),
        ("{{ tenant.id }} {{ subject.id }} {{ subject.role }}{{ subject.other }}", None, "acme kim chief"),
        ("{{ date.today }}", None, date.today().isoformat()),
        ("{{ variables.v }}|{{ variables.v.a.b | default('none') }}", None, "|none"),
        ("{{ variables }}", True, '{"v":true}'),
        ("{% for x in variables.v %}{{ loop.index }}:{{ x | upper }} {% endfor %}", ["a", "b"], "1:A 2:B "),
        ("{% for x in variables.v %}{{ x }}{% else %}empty{% endfor %}", None, "empty"),
        ("{% for k, x in variables.v | items %}{{ k }}={{ x * 2 }}{% endfor %}", {"a": 2}, "a=4"),
        ("{{ variables.v[1:] | join(', ') }}\n", [1, 2, "c"], "2, c\n"),
        ('{{"a": {"b": {{ variables.v }}}}} {# x #} {% y %}', 1, '{{"a": {"b": 1}}} {# x #} {% y %}'),
        ("{% raw %}{{ user.name }}{% endraw %}", None, "{{ user.name }}"),
        ("{{ variables.v.__class__ }}{{ variables.v.upper }}", "text", ""),
    ],
)
def test_what_a_template_gives(text, value, shown):
    assert render(text, value) == shown


PIECES = [
    "{{",
    "}}",
    "{%",
    "%}",
    "{#",
    "#}",
    "{",
    "}",
    " ",
    "\n",
    '"a"',
    ":",
    "name",
    "user.name",
    "if x",
    "raw",
]
PIECES += ["endraw", "input", "sly_data.key", "step.output", "date.format", "'", "|", "-"]


def test_the_braces_of_a_plain_prompt_stay_as_written():
    chance = random.Random(2)
    for _ in range(3000):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 12)))
        assert render(text, spec=PLAIN) == text


def test_a_value_is_never_evaluated():
    chance = random.Random(3)
    for _ in range(300):
        value = "".join(chance.choices([*PIECES, "date.today", "\0(", "\0)", "7*7"], k=8))
        assert render("<{{ variables.v }}>", value) == f"<{value}>"


def test_any_text_renders_or_gives_a_clear_error():
    chance, outcomes = random.Random(4), set()
    words = [
        "variables.v",
        "date.year",
        "x",
        "1",
        "'a'",
        "+",
        "*",
        "%",
        "~",
        "|",
        "length",
        "(",
        ")",
        "[",
        "]",
    ]
    words += ["if", "else", "in", "not", ".", ",", "join", "round", "is", "none", ":"]
    for _ in range(2000):
        code = " ".join(["variables.v", *chance.choices(words, k=chance.randint(0, 4))])
        form = chance.choice(["{{ @ }}", "{% if @ %}a{% endif %}", "{% for x in @ %}{{ x }}{% endfor %}"])
        try:
            outcomes.add(type(render(form.replace("@", code), chance.choice([None, 2, "ab", [1], {"x": 1}]))))
        except (ConfigError, TurnError) as error:
            outcomes.add(type(error))
    assert outcomes == {str, ConfigError, TurnError}


@pytest.mark.parametrize(
    "text",
    [
        "{{ variables.v.format(1) }}",
        "{{ variables.v ** 99999999 }}",
        "{{ variables.v | center(999999999) }}",
        "{{ variables.v | attr('x') }}",
        "{{ variables.v is odd }}",
        "{% set x = variables.v %}",
        "{% include variables.v %}",
        "{% for x in variables.v recursive %}{% endfor %}",
        "{{ self.x }}",
        "{{ variables.v" + " ~ variables.v" * 100 + " }}",
        "{{ variables.v }}" * 5000,
        "{{ " + "(" * 400 + "variables.v" + ")" * 400 + " }}",
        "{% for x in variables.v %}" * 50 + "{% endfor %}" * 50,
    ],
    ids=lambda text: text[:40],
)
def test_what_is_not_allowed_does_not_load(text):
    with pytest.raises(ConfigError):
        render(text)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("{% for x in variables.v %}" * 4 + "{% endfor %}" * 4, Code.TOO_LARGE),
        ("{% for x in variables.v %}" + "a" * 10_000 + "{% endfor %}", Code.TOO_LARGE),
        ("{{ variables.v | join(variables.v) }}", Code.TOO_LARGE),
        ("{{ variables.v | replace('', variables.v) }}", Code.TOO_LARGE),
        ("{{ variables.v" + " | tojson" * 60 + " }}", Code.TOO_LARGE),
        ("{{ variables.v * 999999999 }}", Code.BROKEN_NETWORK),
        ("{{ '%999999999s' % variables.v }}", Code.BROKEN_NETWORK),
    ],
    ids=lambda text: text[:40],
)
def test_work_is_bounded(text, code):
    with pytest.raises(TurnError) as failure:
        render(text, "a" * 5000)
    assert failure.value.code == code


async def test_a_value_in_instructions_passes_the_agents_own_filters(flow, endpoint):
    text = """edges = [{ from = a, to = b }, { from = b, to = END }]
    agents = [
      { name = a, instructions = a }
      { name = b, instructions = "b {{ a.output }}"
        middleware = [{ class = neuro_net.middleware.RedactionMiddleware }] }
    ]"""
    endpoint.script = ["kim@example.org {{ date.today }}", "done"]
    await flow(text).chat()
    assert endpoint.requests[1].system == "b [REDACTED_EMAIL] {{ date.today }}"
    assert "kim@" not in json.dumps(endpoint.requests[1].body)
