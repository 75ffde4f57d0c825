"""The networks of a registry: loaded once, and again when their files are saved."""

import gc
import importlib
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from neuro_net.config.builder import NetworkBuilder, run_file
from neuro_net.config.network import Loaded, load_network
from neuro_net.config.registry import Entry, Registry
from neuro_net.config.settings import Settings
from neuro_net.errors import Code, ConfigError, Problem, TurnError
from neuro_net.runtime.compiler import Project, compile_network
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.service.access.tenants import Access
from neuro_net.service.stamps import Stamps, stamps


@dataclass(frozen=True, slots=True)
class Served:
    entry: Entry
    network: CompiledNetwork | None
    """The last version that loaded."""
    problems: tuple[Problem, ...]
    """Of the latest version."""
    stamps: Stamps


@dataclass(frozen=True, eq=False)
class Catalog:
    """One version of the registry. A turn keeps the one that it began with. Loading blocks: use a thread."""

    registry: Registry
    project: Project
    served: Mapping[str, Served] = field(default_factory=dict)
    problems: tuple[Problem, ...] = ()
    """Of the manifest."""
    stamps: Stamps = field(default_factory=dict)
    access: Access = field(default_factory=Access)

    @classmethod
    def load(cls, settings: Settings) -> Self:
        return cls._read(settings)._with_sound_access()

    @classmethod
    def of(cls, builder: NetworkBuilder, settings: Settings) -> Self:
        """A network made in Python, beside those of the registry if the settings name one."""
        if settings.registry:
            catalog = cls._read(settings)
        else:
            root = Path.cwd()
            catalog = cls(Registry((), root, (), bundled=False), Project.at(root, settings))
            catalog.registry.load_env()
        project = replace(catalog.project, networks={*catalog.served, builder.name})
        network, problems = _compiled(builder.load(), builder.bound, project, None)
        own = Served(Entry(builder.name, Path()), network, problems, {})
        catalog = replace(catalog, project=project, served={**catalog.served, builder.name: own})
        if settings.registry or settings.access_file:
            catalog = replace(catalog, access=Access().reloaded(project, catalog.networks))
        return catalog._with_sound_access()

    @classmethod
    def _read(cls, settings: Settings) -> Self:
        registry = Registry.locate(settings.registry)
        registry.load_env()
        if not registry.bundled and str(registry.root) not in sys.path:
            sys.path.insert(0, str(registry.root))
        with _collector_paused():
            return cls(registry, Project.at(registry.root, settings)).reloaded()

    def _with_sound_access(self) -> Self:
        if self.access.problems:
            raise ConfigError(*self.all_problems())
        return self

    def reloaded(self) -> Self:
        started = time.time_ns()
        importlib.invalidate_caches()
        listing = self.registry.read()
        # A half-written manifest, or a network file that a save has emptied, takes nothing out of service.
        kept = (
            each.entry for each in self.served.values() if not listing.complete or _is_empty(each.entry.path)
        )
        entries = {entry.name: entry for entry in kept} | listing.entries
        project = replace(self.project, networks=entries.keys())
        served = {name: self._served(entry, project) for name, entry in entries.items()}
        watched = stamps(listing.files, started)
        access = self.access.reloaded(project, {name: each.network for name, each in served.items()})
        return type(self)(self.registry, project, served, listing.problems, watched, access)

    @cached_property
    def networks(self) -> dict[str, CompiledNetwork | None]:
        return {name: each.network for name, each in self.served.items()}

    def _served(self, entry: Entry, project: Project) -> Served:
        old = self.served.get(entry.name)
        is_sound = old and old.entry.path == entry.path and not errors_in(old.problems)
        if old and is_sound and old.stamps == stamps(old.stamps):
            return replace(old, entry=entry)
        started = time.time_ns()
        loaded, bound = _read_network(entry, project.root)
        network, problems = _compiled(loaded, bound, project, old.network if old else None)
        return Served(entry, network, problems, stamps(loaded.files, started))

    def watched(self) -> Stamps:
        """The files behind this version, as they were."""
        each_network = (each.stamps for each in self.served.values())
        return {
            path: stamp
            for files in (self.stamps, self.access.stamps, *each_network)
            for path, stamp in files.items()
        }

    def all_problems(self) -> list[Problem]:
        found = (
            *self.problems,
            *self.access.problems,
            *(problem for each in self.served.values() for problem in each.problems),
        )
        return list(dict.fromkeys(found))

    def find(self, name: str) -> CompiledNetwork:
        if (served := self.served[name]).network is None:
            # The problems themselves may quote the file, which is not the client's to read.
            advice = "the server's log and `neuro-net validate` say why"
            raise TurnError(Code.BROKEN_NETWORK, f"the network '{name}' did not load; {advice}")
        return served.network


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that a first load makes is there to stay, so searching it for garbage is wasted work."""
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_network(entry: Entry, root: Path) -> tuple[Loaded, Mapping[str, Any]]:
    """Return the network, and the objects that its Python code has bound."""
    if entry.path.suffix != ".py":
        return load_network(entry.name, entry.path, root), {}
    try:
        builder = run_file(entry.path)
    except ConfigError as error:
        return Loaded(None, error.problems, frozenset([entry.path])), {}
    loaded = builder.load(entry.name)
    return replace(loaded, files=loaded.files | {entry.path}), builder.bound


def _compiled(
    loaded: Loaded, bound: Mapping[str, Any], project: Project, last_good: CompiledNetwork | None
) -> tuple[CompiledNetwork | None, tuple[Problem, ...]]:
    if loaded.spec is None or (last_good and last_good.spec == loaded.spec and not bound):
        return last_good, loaded.problems
    try:
        network = compile_network(loaded.spec, project, bound)
    except ConfigError as error:
        return last_good, loaded.problems + error.problems
    return last_good if errors_in(loaded.problems) else network, loaded.problems


def _is_empty(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == 0


def errors_in(problems: tuple[Problem, ...]) -> tuple[Problem, ...]:
    return tuple(problem for problem in problems if not problem.warning)


@dataclass(frozen=True, slots=True)
class Report:
    problems: list[Problem]
    networks: list[str]
    """Those that loaded."""


def validate(settings: Settings) -> Report:
    """Load a registry as a server would, without keys and without calling a model."""
    catalog = Catalog.load(settings)
    return Report(catalog.all_problems(), [name for name, each in catalog.served.items() if each.network])
