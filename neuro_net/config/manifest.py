"""Reads a manifest: which networks are served, listed and scheduled."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import Field, field_validator

from neuro_net.config.checker import Checker, keys_of
from neuro_net.config.documents import SUFFIXES, Document, absolute
from neuro_net.config.schema import Spec
from neuro_net.config.source import Source
from neuro_net.config.values import flag
from neuro_net.events import Json

LISTED_SUFFIXES = (*SUFFIXES, ".py")
_CRON = re.compile(r"\s*(?:[\w*?/,#()-]+\s+){4,5}[\w*?/,#()-]+\s*|@[a-z]+")


@dataclass(frozen=True, slots=True)
class Schedule:
    cron: str
    second_at_beginning: bool
    text: str
    sly_data: Json = field(repr=False)
    metadata: Json

    def next_after(self, start: datetime) -> float:
        """Seconds since the epoch. Raises ValueError if that time never comes."""
        from croniter import croniter  # Late, since most manifests have no schedule.

        return croniter(self.cron, start, second_at_beginning=self.second_at_beginning).get_next(float)


@dataclass(frozen=True, slots=True)
class Entry:
    """A network that is served."""

    name: str
    path: Path
    public: bool = True
    mcp: bool = True
    mcp_name: str | None = None
    schedules: tuple[Schedule, ...] = ()
    source: Source = field(default_factory=Source)


class _Visibility(Spec):
    serve: bool = False
    public: bool = False


class _Mcp(Spec):
    enable: bool = True
    name: str | None = None


class _Interaction(Spec):
    enable: bool = True
    cron_schedule: str = "* * * * *"
    second_at_beginning: bool = False
    text: str = "Do your thing"
    sly_data: Json = Field(default={})
    metadata: Json = Field(default={})

    @field_validator("cron_schedule")
    @classmethod
    def _has_cron_fields(cls, cron: str) -> str:
        if not _CRON.fullmatch(cron):
            raise ValueError("should be a cron schedule of five fields, or six with seconds")
        return cron


def network_name(relative: str | Path) -> str:
    return PurePosixPath(Path(relative).as_posix()).with_suffix("").as_posix()


def read_manifest(document: Document, folder: Path, checker: Checker) -> dict[str, Entry | None]:
    """Every network that the manifest names; None for one that is switched off or wrongly listed."""
    entries: dict[str, Entry | None] = {}
    listed = checker.object(document.data, document.source, "a manifest")
    for key, value, source in _files(listed, document.source):
        if PurePosixPath(key).suffix.lower() not in LISTED_SUFFIXES or "\0" in key:
            if key not in document.referenced:
                checker.error(
                    source, f"'{key}' should be a file name that ends in .hocon, .json, .yaml or .py"
                )
            continue
        name = network_name(key)
        entry = _entry(name, absolute(folder / key), value, source.about(f"network '{name}'"), checker)
        earlier = entries.get(name)
        if entry and earlier and earlier.path != entry.path:
            checker.error(entry.source, f"{earlier.path.name} already has this name")
        elif entry or not earlier:
            entries[name] = entry
    return entries


def _files(listed: Json, source: Source, prefix: str = "") -> Iterator[tuple[str, Any, Source]]:
    """HOCON splits an unquoted `desk.hocon = true` at its dot, so put such keys together again."""
    for key, value in listed.items():
        name = prefix + key
        if PurePosixPath(name).suffix.lower() in LISTED_SUFFIXES or not isinstance(value, dict):
            yield name, value, source.at(key)
            continue
        inner = list(_files(value, source.at(key), f"{name}."))
        is_split = any(PurePosixPath(each).suffix.lower() in LISTED_SUFFIXES for each, _, _ in inner)
        yield from inner if is_split else [(name, value, source.at(key))]


def _entry(name: str, path: Path, value: Any, source: Source, checker: Checker) -> Entry | None:
    if isinstance(value := flag(value), bool):
        return Entry(name, path, source=source) if value else None
    if not isinstance(value, dict):
        checker.error(source, "the entry should be true, false or an object")
        return None
    errors = checker.errors
    entry = checker.block(
        value, source, "the entry", (*keys_of(_Visibility), "mcp", "periodic"), closed=False
    )
    visibility = checker.build(_Visibility, entry, source)
    mcp = _mcp(entry.get("mcp", False), source.at("mcp"), checker)
    schedules = tuple(_schedules(entry.get("periodic", False), source.at("periodic"), checker))
    if "serve" not in entry and checker.errors == errors:
        checker.warn(source, "it is not served, since the entry lacks `serve = true`")
    if checker.errors > errors or not visibility or not visibility.serve:
        return None
    return Entry(name, path, visibility.public or mcp.enable, mcp.enable, mcp.name, schedules, source)


def _mcp(value: Any, source: Source, checker: Checker) -> _Mcp:
    if isinstance(value := flag(value), bool):
        return _Mcp(enable=value)
    return checker.build(_Mcp, checker.block(value, source, "'mcp'", keys_of(_Mcp)), source, "mcp.") or _Mcp()


def _schedules(value: Any, source: Source, checker: Checker) -> Iterator[Schedule]:
    if isinstance(value := flag(value), bool):
        value = {"enable": value}
    interactions = [(value, source)]
    if isinstance(value, dict) and "interactions" in value:
        checker.block(value, source, "'periodic'", ("interactions",))
        interactions = checker.items(value["interactions"], source.at("interactions"), "'interactions'")
    for written, place in interactions:
        data = {"cron_schedule": written} if isinstance(written, str) else written
        data = checker.block(data, place, "'periodic'", keys_of(_Interaction))
        if (each := checker.build(_Interaction, data, place)) and each.enable:
            metadata = {"user_id": "system"} | each.metadata
            schedule = Schedule(
                each.cron_schedule, each.second_at_beginning, each.text, each.sly_data, metadata
            )
            try:
                schedule.next_after(datetime.now(UTC))
            except ValueError as error:
                checker.error(
                    place.at("cron_schedule"), f"the cron schedule '{schedule.cron}' would never run: {error}"
                )
            else:
                yield schedule
