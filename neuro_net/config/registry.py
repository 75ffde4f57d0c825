"""Finds the networks to serve."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from dotenv import load_dotenv

import neuro_net.registries
from neuro_net.config.documents import SUFFIXES, read_document
from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, Problem


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    path: Path
    public: bool = True
    mcp: bool = False
    schedules: tuple[()] = ()
    source: Source = field(default_factory=Source)


@dataclass(frozen=True, slots=True)
class Listing:
    entries: dict[str, Entry]
    problems: tuple[Problem, ...] = ()
    files: frozenset[Path] = frozenset()


@dataclass(frozen=True, slots=True)
class Registry:
    path: Path
    root: Path
    folders: tuple[Path, ...]
    bundled: bool

    @classmethod
    def locate(cls, argument: str | None) -> Self:
        examples = Path(neuro_net.registries.__file__).resolve().parent
        default = "registries" if Path("registries").is_dir() else examples
        path = Path(argument or os.environ.get("AGENT_MANIFEST_FILE") or default).resolve()
        if not path.exists():
            raise ConfigError(f"there is no registry at {path}")
        folder = path if path.is_dir() else path.parent
        return cls(path, folder.parent, (folder,), folder == examples)

    def load_env(self) -> None:
        load_dotenv(self.root / ".env", encoding="utf-8-sig")

    def read(self) -> Listing:
        manifest = self.folders[0] / "manifest.hocon"
        if self.path.is_file() and self.path != manifest:
            return Listing({self.path.stem: Entry(self.path.stem, self.path)})
        listed = {path.name: True for path in self.folders[0].iterdir() if path.suffix in SUFFIXES}
        if manifest.exists():
            listed = read_document(manifest, self.root).data
        entries = [
            Entry(key.rpartition(".")[0], manifest.parent / key, value is True or value.get("public", False))
            for key, value in listed.items()
            if value is True or (value and value.get("serve"))
        ]
        return Listing({entry.name: entry for entry in entries}, files=frozenset([manifest]))
