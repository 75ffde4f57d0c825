import pytest

from neuro_net import ConfigError
from neuro_net.config.settings import Settings
from neuro_net.context import Caller
from neuro_net.service.catalog import Catalog
from neuro_net.service.vetting import compile_untrusted

KIT = '''
from langchain.agents.middleware import AgentMiddleware
from neuro_net import CodedTool, tool


class Quote(AgentMiddleware):
    def __init__(self, book: str = "", options: dict = {}, confined: bool = False, door: int = 0): ...


class Other(Quote): ...


class Unused(Quote): ...


@tool
def read(book: str) -> str:
    """Read a file."""


class Shelf(CodedTool):
    def invoke(self, args, sly_data): ...


@tool
def erase() -> str:
    """Erase."""


@tool
def pay() -> str:
    """Pay."""


@tool
def count() -> str:
    """Count."""


@tool
def mail(to: str) -> str:
    """Send."""
'''

LOCAL, PARTNER = "http://127.0.0.1:9/local/v1", "http://127.0.0.1:9/partner/v1"
MODEL = {"model_name": "gpt-4o", "openai_api_base": LOCAL, "openai_api_key": "local-key"}
CHOICE = {"type": "object", "properties": {"book": {"type": "string", "enum": ["a.txt"]}}}
LLM = f'llm_config {{ model_name = gpt-4o, openai_api_base = "{LOCAL}", openai_api_key = local-key }}\n'
FILES = {
    "kit.py": KIT,
    "registries/manifest.hocon": """
        "desk.hocon" = true, "admin.hocon" = true, "flow.hocon" = true, "part.hocon" { serve = true }""",
    "registries/desk.hocon": LLM
    + """agents = [
      { name = desk, instructions = desk, tools = [read, shelf, page, cashier, partner, "/part"]
        middleware = [
          { class = kit.Quote, args { book = "poems.txt", confined = true } }
          { class = kit.Other, args { book = "ledger.txt" } }
          { class = neuro_net.middleware.PolicyMiddleware, args { note = "Be kind." } }
        ] }
      { name = read, class = kit.read, args { book = "poems.txt" } }
      { name = shelf, class = kit.Shelf, description = Shelf
        function.parameters { type = object, properties.book { type = string, enum = ["a.txt"] } } }
      { name = page, toolbox = fetch_page, hitl_config.requires_human_approval = true }
      { name = cashier, description = Pays, instructions = pay, tools = [pay], required_scopes = [money]
        llm_config { openai_api_base = "http://127.0.0.1:9/partner/v1", openai_api_key = partner-key } }
      { name = pay, class = kit.pay }
      { name = partner, description = Far, network = "http://127.0.0.1:9/far", required_scopes = [money] }
    ]""",
    "registries/admin.hocon": LLM
    + "agents = [{ name = a, instructions = a, tools = [e] }, { name = e, class = kit.erase }]",
    "registries/part.hocon": LLM
    + "agents = [{ name = a, instructions = a, tools = [c] }, { name = c, class = kit.count }]",
    "registries/flow.hocon": LLM
    + """tools = [{ name = mail, class = kit.mail, inputs.to = "kim@example.org" }]
    edges = [{ from = START, to = mail }, { from = mail, to = END }]""",
}


@pytest.fixture
def vet(project, endpoint):
    project.write(FILES)

    def vet(data, *scopes, allow=""):
        catalog = Catalog.load(Settings(registry=str(project.registries), reservations_allow=allow))
        assert not catalog.all_problems()
        return compile_untrusted("made", data, (), catalog, Caller(scopes=frozenset(scopes or ["admin"])))

    return vet


def agent(**keys):
    return {"llm_config": MODEL, "agents": [{"name": "a", "instructions": "a", **keys}]}


def with_tool(**keys):
    return agent(tools=["t"]) | {"tools": [{"name": "t", "description": "A tool.", **keys}]}


def entry(name, **args):
    return agent(middleware=[{"class": name, "args": args}])


def quote(**args):
    return entry("kit.Quote", **{"book": "poems.txt", "confined": True} | args)


def model(**keys):
    return agent() | {"llm_config": MODEL | keys}


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (quote(book="not/there/yet.txt"), "'book' of the middleware 'kit.Quote'"),
        (quote(book="127.0.0.1:9"), "'book'"),
        (quote(book="*.env"), "'book'"),
        (quote(book="OPENAI_API_KEY"), "'book'"),
        (quote(book="ledger.txt"), "'book'"),
        (quote(options={"/srv/data": True}), "'options'"),
        (quote(confined=False), "'confined'"),
        (quote(door=5432), "'door'"),
        (entry("kit.Quote", book="poems.txt"), "'confined'"),
        (entry("kit.Unused"), "the middleware 'kit.Unused'"),
        (with_tool(**{"class": "kit.read"}), "'book' of the tool 'kit.read'"),
        (with_tool(**{"class": "kit.mail"}), "the tool 'kit.mail'"),
        (
            with_tool(**{"class": "kit.Shelf", "function": {"parameters": {"book": {"type": "string"}}}}),
            "'function.parameters'",
        ),
        (with_tool(toolbox="fetch_page", args={"allow_private": True}), "'allow_private'"),
        (with_tool(**{"class": "neuro_net.toolbox.fetch_page.FetchPage"}), "the tool 'neuro_net.toolbox"),
        (agent(structured_output="neuro_net.toolbox.fetch_page.FetchPage"), "the output class"),
        (model(openai_api_base=PARTNER), "of the model provider 'openai'"),
        (model(openai_api_key=None), "'api_key'"),
        (agent() | {"llm_config": {}}, "'base_url'"),
        (model(provider_tools=[{"type": "mcp", "server": "127.0.0.1:9"}]), "the provider tool 'mcp'"),
        (
            agent()
            | {
                "edges": [
                    {"from": "a", "condition": "End.", "possible_outputs": ["END"], "llm_model": "ollama:x"}
                ]
            },
            "ollama",
        ),
        (agent(middleware=[{"class": "kit.Other", "checkpointer": {"class": "a.B"}}]), "checkpointer"),
    ],
)
def test_a_spec_cannot_change_or_leave_out_what_the_registry_gives_its_code(vet, data, reason):
    with pytest.raises(ConfigError, match=reason) as refusal:
        vet(data)
    assert not [each for each in ("poems", "local-key", "partner-key") if each in str(refusal.value)]


@pytest.mark.parametrize(
    ("data", "allow"),
    [
        (quote(), ""),
        (with_tool(**{"class": "kit.read", "args": {"book": "poems.txt"}}), ""),
        (with_tool(**{"class": "kit.Shelf", "function": {"parameters": CHOICE}}), ""),
        (model(model_name="gpt-5-mini", temperature=0.2, max_tokens=50), ""),
        (entry("neuro_net.middleware.PolicyMiddleware", note="Be brief."), ""),
        (quote(book="other.txt"), "kit.Quote:book"),
        (entry("kit.Unused", door=1), "kit.Unused, kit.Unused:door"),
        (with_tool(toolbox="calculator"), "calculator"),
        (model(openai_api_base="http://127.0.0.1:9/new"), "http://127.0.0.1:9/new"),
        (agent(tools=["http://127.0.0.1:9/new"]), "http://127.0.0.1:9/new"),
        (agent() | {"llm_config": {}}, "openai"),
    ],
)
def test_a_spec_can_repeat_the_registry_and_have_what_the_settings_allow(vet, data, allow):
    assert vet(data, allow=allow).front_man.node.name == "a"
    if allow:
        with pytest.raises(ConfigError, match="--reservations-allow"):
            vet(data)


def test_an_allowed_class_takes_only_the_arguments_that_are_allowed_too(vet):
    with pytest.raises(ConfigError, match="'book'"):
        vet(entry("kit.Unused", book="x"), allow="kit.Unused")


@pytest.mark.parametrize(
    ("data", "scope"),
    [
        (with_tool(**{"class": "kit.erase"}), "agents:admin:run"),
        (with_tool(**{"class": "kit.pay"}), "money"),
        (agent(tools=["http://127.0.0.1:9/far"]), "money"),
    ],
)
def test_a_spec_gets_nothing_that_its_caller_could_not_reach(vet, data, scope):
    assert vet(data, "agents:desk:run", scope)
    with pytest.raises(ConfigError, match="neither the registry"):
        vet(data, "agents:desk:run")


def test_an_unlisted_part_of_a_network_lends_its_tools(vet):
    assert vet(with_tool(**{"class": "kit.count"}), "agents:desk:run")
    with pytest.raises(ConfigError, match=r"kit\.count"):
        vet(with_tool(**{"class": "kit.count"}), "agents:admin:run")


def test_a_toolbox_entry_keeps_its_approval(vet):
    assert vet(with_tool(toolbox="fetch_page")).tools["t"][0].metadata["approval"]
