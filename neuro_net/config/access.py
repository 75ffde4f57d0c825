"""The access file: roles, and what differs for each tenant."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from neuro_net.config.documents import Document, read_document
from neuro_net.config.schema import NetworkSpec
from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, Problem, did_you_mean
from neuro_net.events import Json


class _Closed(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Instructions(_Closed):
    versions: dict[str, str]
    production: str | None = None
    """Without one, the network's own instructions stay in use."""

    @model_validator(mode="after")
    def _production_is_a_version(self) -> Self:
        if self.production is not None and self.production not in self.versions:
            raise ValueError(
                f"there is no version '{self.production}'{did_you_mean(self.production, self.versions)}"
            )
        return self


class NetworkOverrides(_Closed):
    llm_config: Json | None = None
    disabled_tools: tuple[str, ...] = ()
    instructions: dict[str, Instructions] = {}


class Tenant(_Closed):
    info: Json = {}
    llm_config: Json | None = None
    networks: dict[str, NetworkOverrides] = {}


class AccessSpec(_Closed):
    roles: dict[str, tuple[str, ...]] = {}
    tenants: dict[str, Tenant] = {}


_KEYS = [key for each in (AccessSpec, Tenant, NetworkOverrides, Instructions) for key in each.model_fields]


def read_access(path: Path, root: Path) -> tuple[AccessSpec, Document]:
    """Raises ConfigError."""
    document = read_document(path, root)
    data = document.data
    if isinstance(data, dict):  # Other keys may hold text for substitutions.
        data = {key: value for key, value in data.items() if key in _KEYS or key not in document.referenced}
    try:
        return AccessSpec.model_validate(data), document
    except ValidationError as failure:
        problems = []
        for error in failure.errors():
            key, said = str(error["loc"][-1]) if error["loc"] else "the file", error["msg"]
            message = f"'{key}': {said.removeprefix('Value error, ')}"
            if error["type"] == "extra_forbidden":
                message = f"unknown key '{key}'{did_you_mean(key, _KEYS)}"
            problems.append(document.source.at(*error["loc"]).problem(message))
        raise ConfigError(*problems) from None


def unknown_names(
    access: AccessSpec, source: Source, specs: Mapping[str, NetworkSpec | None]
) -> Iterator[Problem]:
    """A misspelt name would leave a tenant with the very tool that was to be taken away."""
    for tenant_id, tenant in access.tenants.items():
        for name, overrides in tenant.networks.items():
            place = source.at("tenants", tenant_id, "networks", name)
            if name not in specs:
                yield place.problem(f"there is no network '{name}'{did_you_mean(name, specs)}")
            elif spec := specs[name]:
                tools = [callee for node in spec.nodes for callee in node.callees]
                agents = [node.name for node in spec.nodes if node.is_agent]
                for key, kind, known in (
                    ("disabled_tools", "tool", tools),
                    ("instructions", "agent", agents),
                ):
                    for each in (each for each in getattr(overrides, key) if each not in known):
                        yield place.at(key).problem(
                            f"{name} has no {kind} '{each}'{did_you_mean(each, known)}"
                        )
