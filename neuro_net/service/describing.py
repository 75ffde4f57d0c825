"""Describes a network to clients."""

from collections.abc import Iterator

from neuro_net.config.schema import NodeSpec
from neuro_net.descriptions import NetworkInfo, NodeInfo
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.runtime.tools.base import NodeTool


def describe(network: CompiledNetwork) -> NetworkInfo:
    spec, function = network.spec, network.front_man.node.function
    tags = spec.metadata.get("tags") or ()
    return NetworkInfo(
        name=spec.name,
        description=str(spec.metadata.get("description") or function.description),
        greeting=function.description,
        tags=tuple(map(str, tags)) if isinstance(tags, list | tuple) else (str(tags),),
        parameters=function.parameters,
        sly_data_schema=function.sly_data_schema,
        sly_data_output_schema=function.sly_data_output_schema,
        metadata=spec.metadata,
    )


def connectivity(network: CompiledNetwork) -> Iterator[NodeInfo]:
    """Each node once, depth first from the front man."""
    nodes = {node.name: node for node in network.spec.nodes}
    pending, seen = [network.spec.entry_point], set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        info = _node_info(network, nodes[name]) if name in nodes else NodeInfo(name, "external_agent")
        pending += reversed(info.tools)
        yield info


def _node_info(network: CompiledNetwork, node: NodeSpec) -> NodeInfo:
    agent = network.agents.get(node.name)
    is_coded = all(isinstance(tool, NodeTool) for tool in network.tools[node.name])
    return NodeInfo(
        name=node.name,
        kind=node.display_as or ("llm_agent" if agent else "coded_tool" if is_coded else "langchain_tool"),
        tools=tuple(map(_without_credentials, dict.fromkeys(node.callees)))
        if node.allow.connectivity
        else (),
        middleware=tuple(plan.name for plan in agent.stack.plans) if agent else (),
        metadata=node.metadata,
    )


def _without_credentials(reference: str) -> str:
    scheme, found, rest = reference.partition("://")
    host, slash, path = rest.partition("?")[0].partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}" if found else reference
