"""Builds a workflow from its edges and its compiled nodes."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from neuro_net.config.inheritance import inheritable_llm_config
from neuro_net.config.notation import ROOT, enum_of, object_of
from neuro_net.config.schema import END, START, EdgeSpec, NetworkSpec, NodeSpec, OutputSpec
from neuro_net.config.workflow import ENDS
from neuro_net.errors import ConfigError, Problem
from neuro_net.runtime.agent import Agent
from neuro_net.runtime.templates import Templates
from neuro_net.runtime.workflows.joins import Joins
from neuro_net.runtime.workflows.workflow import Route, Step, Workflow

DEFAULT_LIMIT = 50


def build_workflow(
    spec: NetworkSpec,
    steps: Mapping[str, Step],
    joins: Joins,
    templates: Templates,
    make_agent: Callable[[NodeSpec], Agent],
) -> Workflow:
    """Raises ConfigError."""
    routes: defaultdict[str, list[Route]] = defaultdict(list)
    problems: list[Problem] = []
    taken = {node.name for node in spec.nodes}
    for edge in spec.edges:
        try:
            what = f"the condition after {'START' if edge.start == START else edge.start}"
            place = edge.source.at("condition")
            condition = templates.compile(
                edge.condition, place, what, all_tags=edge.condition_type == "expression"
            )
            chooser = None
            if edge.condition and edge.condition_type == "literal":
                chooser = make_agent(_chooser(edge, spec, taken))
            elif (
                edge.condition
                and not condition
                and ENDS.get(edge.condition, edge.condition) not in edge.targets
            ):
                raise place.error(f"{what} is neither a template nor one of its possible_outputs")
            routes[edge.start].append(Route(edge, condition, chooser))
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(*problems)
    limit = spec.recursion_limit or max(DEFAULT_LIMIT, len(steps))
    return Workflow(steps, routes, joins, limit, str([(edge.start, edge.targets) for edge in spec.edges]))


def _chooser(edge: EdgeSpec, spec: NetworkSpec, taken: set[str]) -> NodeSpec:
    """The agent that reads a literal condition."""
    name = f"{edge.start.strip('_')}_route"
    while name in taken:
        name += "_"
    taken.add(name)
    described = {node.name: node.function.description for node in spec.nodes}
    options = {"END" if each == END else each: described.get(each, "Finish.") for each in edge.targets}
    listed = "\n".join(f"- {option}: {text}".removesuffix(": ") for option, text in options.items())
    model = {"model_name": edge.llm_model} if edge.llm_model else {}
    return NodeSpec(
        name=name,
        source=edge.source.holding({"llm_config": edge.source.at("llm_model")}),
        instructions=f"Choose the next step of a workflow, as the last message says, among:\n{listed}",
        llm_config=inheritable_llm_config(spec.front_man.llm_config, model) | model,
        structured_output=OutputSpec(json_schema=object_of({ROOT: enum_of(list(options))})),
    )
