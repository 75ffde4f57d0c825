"""Turns a spec into a network that can run, and finds every problem that only Python can show."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver

from neuro_net.coded_tool import SCOPES_MARK
from neuro_net.config.graph import is_external
from neuro_net.config.network import load_middleware
from neuro_net.config.schema import MiddlewareSpec, NetworkSpec, NodeSpec
from neuro_net.config.settings import Settings
from neuro_net.errors import ConfigError, Problem, did_you_mean
from neuro_net.runtime.agent import Agent
from neuro_net.runtime.binding.binder import Binder
from neuro_net.runtime.equipping import Equipper
from neuro_net.runtime.importing import ImportFailure, import_object
from neuro_net.runtime.middleware.factory import MiddlewareFactory
from neuro_net.runtime.middleware.plan import Plan
from neuro_net.runtime.middleware.stack import Stack
from neuro_net.runtime.models import Models
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.runtime.outside import Outside
from neuro_net.runtime.tools.coded import coded_tools
from neuro_net.runtime.tools.external import LocalNetwork, tool_name
from neuro_net.runtime.tools.search import ToolSearch
from neuro_net.runtime.tools.toolbox import Toolbox


@dataclass(frozen=True, slots=True)
class Project:
    """What a network is compiled against."""

    root: Path
    settings: Settings
    models: Models
    search: ToolSearch
    toolbox: Toolbox
    outside: Outside
    networks: Collection[str] = ()
    """The names that `/name` can refer to."""
    middleware: Sequence[MiddlewareSpec] = ()
    """Around every network."""
    find_class: Callable[[str], Any] | None = None
    """Replaces importing, for a spec that is not trusted to name any code."""

    @classmethod
    def at(cls, root: Path, settings: Settings) -> Self:
        """Read the files that the settings name. Raises ConfigError."""
        llm_info, toolbox, middleware = (
            Path(name).absolute() if name else None
            for name in (settings.llm_info_file, settings.toolbox_info_file, settings.middleware)
        )
        models = Models().with_info(llm_info, root)
        specs = load_middleware(middleware, root) if middleware else ()
        MiddlewareFactory([each.model_copy(update={"shared": False}) for each in specs], Binder(models, root))
        search, outside = ToolSearch(settings, root), Outside(settings, root)
        return cls(root, settings, models, search, Toolbox.load(toolbox, root), outside, middleware=specs)


def compile_network(
    spec: NetworkSpec, project: Project, bound: Mapping[str, Any] | None = None
) -> CompiledNetwork:
    """`bound` gives the objects for some dotted paths. Raises ConfigError with every problem found."""
    return _Compiler(spec, project, bound or {}).compile()


class _Compiler:
    def __init__(self, spec: NetworkSpec, project: Project, bound: Mapping[str, Any]) -> None:
        self._spec = spec
        self._project = project
        self._problems: list[Problem] = []
        self._classes: dict[str, Any] = dict(bound)
        self._models = project.models
        if spec.llm_info_file:
            with self._collecting():
                self._models = project.models.with_info(project.root / spec.llm_info_file, project.root)
        self._toolbox = project.toolbox
        if spec.toolbox_info_file:
            with self._collecting():
                self._toolbox = Toolbox.load(project.root / spec.toolbox_info_file, project.root)
        self._binder = Binder(self._models, project.root, partial(self._class_of, find=import_object))
        self._plans: list[Plan] = []
        self._savers: list[tuple[str, BaseCheckpointSaver[Any]]] = []
        self._called = {each for node in spec.nodes for each in node.tools if isinstance(each, str)}

    def compile(self) -> CompiledNetwork:
        server = self._middleware(self._project.middleware, Binder(self._project.models, self._project.root))
        outer = (server, self._middleware(self._spec.middleware, self._binder))
        agents: dict[str, Agent] = {}
        tools: dict[str, list[BaseTool]] = {}
        for node in self._spec.nodes:
            with self._collecting():
                if node.is_agent:
                    agents[node.name] = self._agent(node, outer)
                    tools[node.name] = [_marked(agents[node.name].as_tool(), node)]
                else:
                    tools[node.name] = self._coded(node)
        for agent in agents.values():
            self._link(agent, tools)
        make_agent = partial(self._agent, outer=outer)
        equipper = Equipper(self._spec, agents, tools, self._binder, make_agent, self._collecting)
        equipper.equip()
        self._check_references()
        if self._problems:
            raise ConfigError(*dict.fromkeys(self._problems))
        lasting = [each for plan in self._plans for each in plan.lasting]
        template_of = lru_cache(256)(
            partial(equipper.templates.compile_later, what="the tenant's instructions")
        )
        spec = self._spec
        return CompiledNetwork(
            spec, self._models, agents, tools, lasting, self._classes, template_of, self._savers, spec.name
        )

    def _middleware(self, specs: Sequence[MiddlewareSpec], binder: Binder) -> list[Plan]:
        with self._collecting():
            plans = MiddlewareFactory(specs, binder).plans
            self._plans += plans
            return plans
        return []

    def _agent(self, node: NodeSpec, outer: Sequence[list[Plan]]) -> Agent:
        stack = self._stack(*outer, self._middleware(node.middleware, self._binder))
        if stack.saver:
            self._savers.append((node.name, stack.saver))
        # Where no model answers, only middleware uses one, as a summariser does.
        is_whole = self._spec.architecture == "workflow" and node.name == self._spec.entry_point
        needs_none = is_whole or node.network or not node.is_agent
        llm_config = node.llm_config or (self._spec.front_man.llm_config if needs_none else {})
        problems = self._models.check(llm_config, node.source.at("llm_config"))
        if problems and not needs_none:
            raise ConfigError(*problems)
        return Agent(node, self._models.get({} if problems else llm_config), stack)

    def _stack(self, *scopes: list[Plan]) -> Stack:
        first = next(
            (plan.spec.checkpointer for scope in scopes for plan in scope if plan.spec.checkpointer), None
        )
        if first is None:
            return Stack(*scopes)
        kind = self._binder.find(first.class_path, first.source.at("class"))
        if not (isinstance(kind, type) and issubclass(kind, BaseCheckpointSaver)):
            raise first.source.at("class").error(
                f"'{first.class_path}' is not a LangGraph checkpointer class"
            )
        recipe = self._binder.bind(kind, first.args, first.source.at("args"))
        try:
            return Stack(*scopes, checkpointer=recipe)
        except Exception as error:
            raise first.source.at("args").error(f"{kind.__name__} refuses its arguments: {error}") from None

    def _class_of(self, path: str, find: Callable[[str], Any]) -> Any:
        if path not in self._classes:
            self._classes[path] = (self._project.find_class or find)(path)
        return self._classes[path]

    def _coded(self, node: NodeSpec) -> list[BaseTool]:
        # The server's toolbox is the operator's own file, so the tool path does not limit it.
        trusted = bool(node.toolbox) and not self._spec.toolbox_info_file
        search = partial(self._project.search.find, self._spec.name, trusted=trusted)
        if node.toolbox == node.name and node.name not in self._toolbox.entries:
            others = (each.name for each in self._spec.nodes if each is not node)
            if hint := did_you_mean(node.name, others):
                raise node.source.error(f"there is no toolbox entry, nor other node, of this name{hint}")
        node = self._toolbox.expand(node) if node.toolbox else node
        if node.name not in self._called and not node.function.description:  # No model reads about a step.
            function = node.function.model_copy(update={"description": node.name})
            node = node.model_copy(update={"function": function})
        try:
            target = self._class_of(node.class_path or "", search)
        except ImportFailure as error:
            raise node.source.at("class").error(str(error)) from None
        named = node.model_copy(update={"name": node.tool_name}) if node.tool_name else node
        scopes = getattr(target, SCOPES_MARK, ())
        return [_marked(tool, node, scopes) for tool in coded_tools(named, target, self._binder)]

    def _link(self, agent: Agent, tools: dict[str, list[BaseTool]]) -> None:
        for entry in agent.node.tools:
            if isinstance(entry, str) and entry.startswith("/"):
                agent.sources.append(LocalNetwork(entry, agent.node.allow))
            elif isinstance(entry, str) and not is_external(entry):
                agent.tools += tools.get(entry, ())
            else:
                with self._collecting():
                    agent.sources.append(self._project.outside.source(entry, agent.node))

    def _check_references(self) -> None:
        names = [node.tool_name or node.name for node in self._spec.nodes]
        for node in self._spec.nodes:
            for reference in (each for each in node.callees if each.startswith("/")):
                names.append(tool_name(reference))
                if reference[1:] not in self._project.networks:
                    hint = did_you_mean(reference, (f"/{name}" for name in self._project.networks))
                    message = f"the registry serves no network '{reference}'{hint}"
                    self._problems.append(node.source.at("tools").problem(message))
        # The server's middleware names the tools of many networks.
        for plan in self._plans[len(self._project.middleware) :]:
            self._problems += plan.misspelt_tools(names)

    @contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self._problems += error.problems


def _marked(tool: BaseTool, node: NodeSpec, own_scopes: Sequence[str] = ()) -> BaseTool:
    """The gate and the scopes are on the tool itself, so no middleware or code can reach it round them."""
    prompt = node.hitl_config.confirmation_prompt or f"Run {tool.name}?"
    marks = {
        "approval": node.hitl_config.gates and prompt,
        "required_scopes": (*node.required_scopes, *own_scopes),
        "ends_agent": node.return_direct,
    }
    marks = {key: value for key, value in marks.items() if value}
    return tool.model_copy(update={"metadata": {**(tool.metadata or {}), **marks}}) if marks else tool
