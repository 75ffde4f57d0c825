"""A file's `args`, given to classes as people write them."""

import re
import sys
from pathlib import Path

import pytest

from neuro_net import ConfigError

HEAD = """
import enum, typing
from dataclasses import InitVar, dataclass, field
from pathlib import Path
from typing import *
from langchain.agents.middleware import *
from langchain_core.language_models import BaseChatModel
from pydantic import BaseModel, Field, PositiveInt, field_validator
from neuro_net.middleware import BudgetMiddleware

seen = []

class Rule:
    def __init__(self, word: str, weight: int = 1):
        self.word, self.weight = word, weight

class Other: ...
class Colour(enum.Enum):
    RED = "red"

class Pair(NamedTuple):
    left: int
    right: int = 0

@dataclass
class Limits:
    size: int = 1

class Options(BaseModel):
    depth: int = 1

def shout(text):
    return text.upper()
"""
NOTE = """
    async def abefore_agent(self, state, runtime):
        seen.append(self)
"""
RULE = '{ class = mine.Rule, args { word = a, weight = "2" } }'


@pytest.fixture
def build(load):
    async def build(source, args, preamble=""):
        network = await load(
            f"""agents = [{{ name = desk, description = d, instructions = i
                middleware = [{{ class = mine.Mine, args {{ {args} }} }}] }}]""",
            {"mine.py": preamble + HEAD + source + NOTE},
        )
        await network.chat("hello")
        await network.chat("hello")
        return sys.modules["mine"].seen

    return build


def taking(parameter):
    return f"class Mine(AgentMiddleware):\n    def __init__(self, {parameter}):\n        self.x = x\n"


FITS = [
    ("x", "3", 3),
    ("x", '"3"', "3"),
    ("x", "{ a = [1, null], class = economy }", {"a": [1, None], "class": "economy"}),
    ("x=True", '"false"', False),
    ("x=1", '"5"', 5),
    ("x=1", '"2.5"', 2.5),
    ("x=1", "auto", "auto"),
    ("x='a'", '"5"', "5"),
    ("x: int", '"5"', 5),
    ("x: bool", '"false"', False),
    ("x: float", '"0.5"', 0.5),
    ("x: str", "5", "5"),
    ("x: int = None", "null", None),
    ("x: Optional[int] = 3", '"5"', 5),
    ("x: 'Optional[bool]' = None", "off", False),
    ("x: int | str", '"5"', "5"),
    ("x: int | bool", "true", True),
    ("x: Literal['all'] | PositiveInt", '"5"', 5),
    ("x: 'tuple[int, Unimported]'", '["1", b]', (1, "b")),
    ("x: 'Unimported | None' = None", "{ a = 1 }", {"a": 1}),
    ("x: 'a.b.C'", "1", 1),
    ("x: Tuple[str, ...]", "[a, b]", ("a", "b")),
    ("x: tuple", "[a, 1]", ("a", 1)),
    ("x: Set[int]", '[1, "1"]', {1}),
    ("x: Dict[int, float]", '{ "404" = "1.5" }', {404: 1.5}),
    ("x: Dict[str, Any]", "{ class = mine.Rule }", {"class": "mine.Rule"}),
    ("x: Path", '"a/b"', Path("a/b")),
    ("x: re.Pattern", '"a+"', re.compile("a+")),
    ("x: tuple[type[Exception], ...]", "[KeyError, builtins.OSError]", (KeyError, OSError)),
    ("x: Callable | str", '"acme.example"', "acme.example"),
    ("*x: int", '[1, "2"]', (1, 2)),
]


@pytest.mark.parametrize(("parameter", "written", "expected"), FITS)
async def test_a_value_becomes_what_the_parameter_wants(build, parameter, written, expected):
    first, _ = await build("import re\n" + taking(parameter), f"x = {written}")
    assert (type(first.x), first.x) == (type(expected), expected)


OBJECTS = [
    ("x", RULE, lambda x: x.weight == 2),
    ("x: Rule", RULE, lambda x: x.weight == 2),
    ("x: 'list[Rule] | None' = None", f"[{RULE}]", lambda x: x[0].weight == 2),
    ("x: Annotated[list[Rule], 'doc']", f"[{RULE}]", lambda x: x[0].weight == 2),
    ("x: dict[str, Rule]", f"{{ k = {RULE} }}", lambda x: x["k"].weight == 2),
    ("x: Limits", '{ size = "4" }', lambda x: x.size == 4),
    ("x: Options", '{ depth = "4" }', lambda x: x.depth == 4),
    ("x", "{ class = mine.Pair, args { left = 1 } }", lambda x: x == (1, 0)),
    ("x: Colour", "red", lambda x: x.name == "RED"),
    ("x: Callable[[str], str]", "mine.shout", lambda x: x("a") == "A"),
    ("x: Callable[[str], str]", "{ class = mine.shout }", lambda x: x("a") == "A"),
    ("x: Callable[[str], str] | str", "mine.shout", lambda x: x("a") == "A"),
    ("x: str | BaseChatModel | Callable", "mine.shout", lambda x: x("a") == "A"),
]


@pytest.mark.parametrize(("parameter", "written", "holds"), OBJECTS)
async def test_an_argument_may_be_an_object(build, parameter, written, holds):
    first, _ = await build(taking(parameter), f"x = {written}")
    assert holds(first.x)


@pytest.mark.parametrize(
    ("parameter", "args", "message"),
    [
        ("x", "", "argument 'x' is missing"),
        ("x=1, label=''", "lable = a", "'lable' is unknown; did you mean 'label'?"),
        ("x=1, label='', **rest", "labell = a", "did you mean 'label'?"),
        ("x=1, **rest", "sly_date = true", "did you mean 'sly_data'?"),
        ("x: int", "x = many", "should be a valid integer"),
        ("x: int", "x = true", "should be a number"),
        ("x: int", "x = 1.5", "should be a valid integer"),
        ("x: int", "x = null", "should be a valid integer"),
        ("x: Optional[PositiveInt]", "x = 0", "greater than 0"),
        ("x: bool", "x = maybe", "should be a valid boolean"),
        ("x: Iterable[str]", "x = abc", "should be a list"),
        ("x: list[int]", "x = [1, b]", "'x[1]' does not fit"),
        ("x: tuple[int, int]", "x = [1]", "a list of 2 items"),
        ("x: Literal['block', 'mask'] | None", "x = blok", "did you mean 'block'?"),
        ("x: tuple[Literal['a'], int] | tuple[Literal['b'], int]", "x = [b, c]", "'x[1]' does not fit"),
        ("x: type[Exception]", "x = int", "a subclass of Exception"),
        ("x: Callable | str", "x = mine.shuot", "did you mean 'shout'?"),
        ("x: Limits", "x { sise = 1 }", "did you mean 'size'?"),
        ("x: Options", "x { dept = 1 }", "did you mean 'depth'?"),
        ("x", "x { clas = mine.Rule, args { word = a } }", "'x.clas' is unknown; did you mean 'class'?"),
        ("x", "x = [{ Class = mine.Rule }]", "did you mean 'class'?"),
        ("x: Rule | None", "x { klass = mine.Rule }", "did you mean 'class'?"),
        ("x", "x { class = mine.Rule, arg { word = a } }", "did you mean 'args'?"),
        ("x: Rule", "x { class = mine.Rule, word = a }", "takes only `class`, and an object of `args`"),
        ("x", "x { class = mine.Rul }", "did you mean 'Rule'?"),
        ("x", "x { class = mine.Rule, args { wrod = a } }", "did you mean 'word'?"),
        ("x: Rule", "x { class = mine.Other }", "must be a Rule"),
        ("x: BaseChatModel", "x { model_name = gpt-5.2, temperatur = 1 }", "did you mean 'temperature'?"),
        ("x: BaseChatModel", "x = 3", "BaseChatModel"),
    ],
)
async def test_a_wrong_argument_is_an_error_with_its_line(build, parameter, args, message):
    with pytest.raises(ConfigError, match=r"main\.hocon:2: .*" + re.escape(message)):
        await build(taking(parameter), args)


async def test_every_wrong_argument_is_reported(build):
    with pytest.raises(ConfigError) as caught:
        await build(taking("x: int, y: bool, z"), "x = a, y = b")
    assert len(caught.value.problems) == 3


@pytest.mark.parametrize(
    "written", ["gpt-4o", '"openai:gpt-4o"', "{ fallbacks = [{ model_name = gpt-4o }, { model_name = o3 }] }"]
)
@pytest.mark.parametrize("hint", ["BaseChatModel", "'str | BaseChatModel | None'"])
async def test_a_model_is_a_name_or_an_llm_config(build, endpoint, hint, written):
    first, _ = await build(taking(f"x: {hint}"), f"x = {written}")
    assert (await first.x.ainvoke("ping")).text == "Answer: ping"
    assert endpoint.requests[-1].model == "gpt-4o"


async def test_calls_share_no_argument(build):
    first, second = await build(taking("x"), f"x = [[1], {RULE}]")
    assert first.x[0] is not second.x[0]
    assert first.x[1] is not second.x[1]


DATACLASS = """
@dataclass
class Mine(AgentMiddleware):
    sly_data: dict
    size: int
    seed: InitVar[int] = 0
    words: list[str] = field(default_factory=list)
    strict: Optional[bool] = None

    def __post_init__(self, seed):
        self.size += seed
"""


@pytest.mark.parametrize("preamble", ["", "from __future__ import annotations\n"])
async def test_a_dataclass_takes_text_from_the_environment(build, monkeypatch, preamble):
    monkeypatch.setenv("SIZE", "7")
    monkeypatch.setenv("STRICT", "false")
    first, _ = await build(
        DATACLASS, 'size = ${?SIZE}, strict = ${?STRICT}, seed = "1", words = ${?UNSET}', preamble
    )
    assert (first.sly_data, first.size, first.strict, first.words) == ({}, 8, False, [])


PYDANTIC = """
class Config(BaseModel):
    size: PositiveInt
    judge: BaseChatModel | None = None
    label: str = Field("", alias="title")
    words: list[str] = []

    @field_validator("words", mode="before")
    @classmethod
    def split(cls, text):
        return text.split()

class Mine(AgentMiddleware):
    def __init__(self, x: Config):
        self.x = x
"""


async def test_a_pydantic_class(build):
    first, _ = await build(PYDANTIC, 'x { size = "7", judge = gpt-4o, title = t, words = "a b" }')
    assert (first.x.size, first.x.judge.model_name, first.x.label, first.x.words) == (
        7,
        "gpt-4o",
        "t",
        ["a", "b"],
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "'size' is missing"),
        ("size = 0", "greater than 0"),
        ("size = 1, colour = 1", "'colour' is unknown"),
    ],
)
async def test_a_pydantic_class_is_checked_at_load(build, args, message):
    with pytest.raises(ConfigError, match=message):
        await build(PYDANTIC, f"x {{ {args} }}")


PASSING_ON = """
class Mine(PIIMiddleware):
    def __init__(self, label="", **kwargs):
        self.extra = kwargs.pop("extra", None)
        super().__init__("email", **kwargs)
"""


async def test_a_subclass_passes_arguments_on_to_a_built_in(build):
    first, _ = await build(PASSING_ON, 'apply_to_input = "false", extra = 1')
    assert (first.apply_to_input, first.extra) == (False, 1)


async def test_a_subclass_that_passes_arguments_on_gets_its_bases_live_objects(build, endpoint):
    source = "class Mine(BudgetMiddleware):\n    def __init__(self, **kwargs):\n"
    source += "        super().__init__(max_tokens=99, **kwargs)\n"
    assert len(await build(source, "")) == 2


@pytest.mark.parametrize(
    ("source", "args", "message"),
    [
        (PASSING_ON, "apply_to_outptu = true", "did you mean 'apply_to_output'?"),
        ("class Mine(ModelRetryMiddleware):\n", "max_retries = -1", "max_retries must be >= 0"),
        (
            "class Mine(SummarizationMiddleware):\n",
            "model = o3, triger { messages = 3 }",
            "'triger' is unknown",
        ),
        ("class Mine(AgentMiddleware):\n", "size = 1", "it takes none"),
    ],
)
async def test_a_subclass_is_checked_as_its_base_is(build, source, args, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        await build(source, args)


async def test_a_subclass_of_model_retry_fails_with_an_error_too(build):
    first, _ = await build("class Mine(ModelRetryMiddleware):\n", "")
    assert first.on_failure == "error"
