"""The access file, checked against the registry, and what it changes for a tenant."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from neuro_net.config.access import AccessSpec, NetworkOverrides, Tenant, read_access, unknown_names
from neuro_net.config.documents import DocumentError
from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, Problem
from neuro_net.runtime.compiler import Project
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.runtime.run import Overrides
from neuro_net.runtime.tools.external import tool_name
from neuro_net.service.stamps import Stamps, stamps

Networks = Mapping[str, CompiledNetwork | None]


@dataclass(frozen=True, slots=True)
class Access:
    spec: AccessSpec = field(default_factory=AccessSpec)
    """The last version that loaded."""
    problems: tuple[Problem, ...] = ()
    stamps: Stamps = field(default_factory=dict)

    def reloaded(self, project: Project, networks: Networks) -> Self:
        named = project.settings.access_file
        path, started = Path(named).absolute() if named else project.root / "access.hocon", time.time_ns()
        is_in_force = self.spec != AccessSpec()
        if not (named or is_in_force or path.exists()):
            return type(self)(stamps=stamps([path], started))
        try:
            spec, document = read_access(path, project.root)
            if is_in_force and not document.data:  # Such as by a save or a deployment that is under way.
                raise Source(path).error("it is empty; to lift all that it held, write `roles {}`")
        except ConfigError as error:
            files = error.files if isinstance(error, DocumentError) else self.stamps
            return replace(self, problems=error.problems, stamps=stamps({path, *files}, started))
        specs = {name: each.spec if each else None for name, each in networks.items()}
        problems = (
            *unknown_names(spec, document.source, specs),
            *_bad_models(spec, document.source, project),
        )
        return type(self)(self.spec if problems else spec, problems, stamps(document.files, started))


def _bad_models(access: AccessSpec, source: Source, project: Project) -> Iterator[Problem]:
    for id, tenant in access.tenants.items():
        place = source.at("tenants", id)
        configs = [(tenant.llm_config, place)]
        configs += [(each.llm_config, place.at("networks", name)) for name, each in tenant.networks.items()]
        for config, at in configs:
            found = project.models.check(config, at.at("llm_config")) if config else ()
            yield from (problem for problem in found if not problem.warning)


def overrides_of(tenant: Tenant, network: CompiledNetwork, registry: Networks) -> Overrides:
    name = network.home
    own = tenant.networks.get(name, NetworkOverrides())
    disabled = own.disabled_tools if name in registry else _disabled_anywhere(tenant, network, registry)
    tools = [tool.name for each in disabled for tool in network.tools.get(each, ())]
    instructions = {
        agent: each.versions[each.production] for agent, each in own.instructions.items() if each.production
    }
    return Overrides(own.llm_config or tenant.llm_config, {*tools, *map(tool_name, disabled)}, instructions)


def _disabled_anywhere(tenant: Tenant, reserved: CompiledNetwork, registry: Networks) -> list[str]:
    """A reservation must not bring back, under any name, a tool that the tenant has lost."""
    names = [name for each in tenant.networks.values() for name in each.disabled_tools]
    nodes = (node for each in registry.values() if each for node in each.spec.nodes)
    code = {(node.class_path, node.toolbox) for node in nodes if node.name in names and not node.is_agent}
    return names + [node.name for node in reserved.spec.nodes if (node.class_path, node.toolbox) in code]
