"""Gives compiled agents what their further keys ask for. An agent without those keys gets nothing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial

from langchain_core.tools import BaseTool

from neuro_net.config.schema import NetworkSpec, NodeSpec, PromptSpec
from neuro_net.errors import did_you_mean
from neuro_net.events import Json
from neuro_net.runtime.agent import Agent, Inner
from neuro_net.runtime.assignments import Recorder, check_default
from neuro_net.runtime.binding.binder import Binder
from neuro_net.runtime.prompts import Prompt
from neuro_net.runtime.structured_output import Output
from neuro_net.runtime.templates import Templates
from neuro_net.runtime.tool_control import ToolControl
from neuro_net.runtime.workflows.building import build_workflow
from neuro_net.runtime.workflows.calls import OneCall
from neuro_net.runtime.workflows.custom import CustomGraph
from neuro_net.runtime.workflows.joins import Joins
from neuro_net.runtime.workflows.once import once
from neuro_net.runtime.workflows.supervisor import handoff, supervising
from neuro_net.runtime.workflows.workflow import Step

_PLAIN_PROMPT = PromptSpec()


class Equipper:
    """`agents` and `tools` lack the nodes that did not compile. `collecting` takes each ConfigError."""

    def __init__(
        self,
        spec: NetworkSpec,
        agents: dict[str, Agent],
        tools: dict[str, list[BaseTool]],
        binder: Binder,
        make_agent: Callable[[NodeSpec], Agent],
        collecting: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._spec = spec
        self._agents = agents
        self._tools = tools
        self._binder = binder
        self._make_agent = make_agent
        self._collecting = collecting
        self._joins = Joins(spec.edges)
        self._whole = spec.entry_point if spec.architecture == "workflow" else None
        self._outputs: dict[str, Output] = {}
        for node in spec.nodes:
            if node.structured_output:
                with collecting():
                    self._outputs[node.name] = Output.of(node, node.structured_output, binder)
        self._steps = [node for node in spec.nodes if node.name in self._joins.before]
        speakers = [node for node in spec.nodes if node.is_agent and node.name != self._whole]
        self.templates = Templates(
            spec, {node.name: self._schema(node) for node in (*speakers, *self._steps)}
        )

    def _schema(self, node: NodeSpec) -> Json:
        if node.name in self._outputs:
            return self._outputs[node.name].value_schema
        is_open = not node.is_agent or node.network or node.structure_formats or node.structured_output
        return {} if is_open or node.supervised_agents else {"type": "string"}

    def equip(self) -> None:
        for name, variable in self._spec.variables.items():
            with self._collecting():
                check_default(name, variable)
        steps = {}
        for node in self._steps:
            with self._collecting():
                if node.name in self._tools:
                    steps[node.name] = self._step(node)
        agents = [
            *self._agents.values(),
            *(step.agent for name, step in steps.items() if name not in self._agents),
        ]
        for agent in agents:
            with self._collecting():
                self._equip(agent)
        for agent in agents:
            is_read = (
                self._whole or self.templates.size or self._spec.variables or agent.node.variable_assignments
            )
            if is_read and agent.node.name != self._whole:
                with self._collecting():
                    agent.record = Recorder(agent.node, self._spec, self.templates).record
        if self._whole in self._agents:
            with self._collecting():
                workflow = build_workflow(self._spec, steps, self._joins, self.templates, self._chooser)
                self._agents[self._spec.entry_point].body = partial(once, workflow.run)

    def _step(self, node: NodeSpec) -> Step:
        tool, *others = self._tools[node.name]
        if others:
            raise node.source.error("a toolkit has several tools, so it cannot be a step")
        agent = self._agents.get(node.name) or self._make_agent(node)
        if not node.is_agent:
            agent.tools = [tool]
        return Step(agent, tool)

    def _chooser(self, node: NodeSpec) -> Agent:
        assert node.structured_output
        agent = self._agents[node.name] = self._make_agent(node)
        agent.inner = [Output.of(node, node.structured_output, self._binder)]
        return agent

    def _equip(self, agent: Agent) -> None:
        node = agent.node
        if node.graph:
            agent.body = partial(once, CustomGraph(node, node.graph, self._binder).run)
        elif node.network or not node.is_agent:
            sources = node.dependencies or self._joins.before.get(node.name, ())
            agent.body = OneCall(node, sources, self.templates, None if node.network else agent.tools[0])
        for name in node.supervised_agents:
            if name in self._agents:
                agent.tools.append(handoff(node, self._agents[name], self._tools[name][0]))
        agent.inner = list(self._inner(agent))
        agent.template = self.templates.compile(
            node.instructions, node.source.at("instructions"), "the instructions"
        )

    def _inner(self, agent: Agent) -> Iterator[Inner]:
        node = agent.node
        if node.supervised_agents:
            yield partial(supervising, node)
        if node.name in self._outputs:
            yield self._outputs[node.name]
        names = [tool.name for tool in agent.tools]
        if node.tool_choice not in ("auto", "none", "required", *names) and not agent.sources:
            hint = did_you_mean(node.tool_choice, ("auto", "none", "required", *names))
            raise node.source.at("tool_choice").error(
                f"'tool_choice' is not auto, none, required or one of its tools{hint}"
            )
        enders = {tool.name for tool in agent.tools if (tool.metadata or {}).get("ends_agent")}
        enders.update(() if node.return_to_supervisor else node.supervised_agents)
        if not agent.body and (
            enders or node.max_iterations or node.supervised_agents or node.tool_choice != "auto"
        ):
            yield ToolControl(node, enders)
        if node.prompt_config != _PLAIN_PROMPT:
            yield Prompt(node.prompt_config)
