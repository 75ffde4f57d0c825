"""Finds the networks to serve: those of manifests, of a folder, or in one file."""

import os
import re
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Self

from dotenv import load_dotenv
from dotenv.parser import parse_stream

import neuro_net.registries
from neuro_net.config.checker import Checker, resembled
from neuro_net.config.documents import SUFFIXES, Document, DocumentError, absolute, read_document, read_text
from neuro_net.config.manifest import LISTED_SUFFIXES, Entry, Schedule, network_name, read_manifest
from neuro_net.config.network import NODE_LISTS, load_network
from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, Problem

__all__ = ["Entry", "Listing", "Registry", "Schedule"]

_FOLDER = "registries"
_NODE_LIST = re.compile(r"""\b(?:agents|tools)["']?\s*\+?[=:]""")


@dataclass(frozen=True, slots=True)
class Listing:
    entries: dict[str, Entry]
    problems: tuple[Problem, ...] = ()
    files: frozenset[Path] = frozenset()
    """The files whose change may change the listing."""
    complete: bool = True
    """False if a manifest cannot be read at all. Then there are no entries."""


@dataclass(frozen=True, slots=True)
class Registry:
    paths: tuple[Path, ...]
    """A folder, a network file, or manifests of which a later one overrides an earlier one."""
    root: Path
    folders: tuple[Path, ...]
    bundled: bool

    @classmethod
    def locate(cls, argument: str | None) -> Self:
        examples = Path(neuro_net.registries.__file__).resolve().parent
        variable = os.environ.get("AGENT_MANIFEST_FILE", "")
        given = [argument] if argument else [name for name in variable.split(os.pathsep) if name]
        if not given and not Path(_FOLDER).is_dir():
            # The user's .env is where they are, and the package's own folder must stay off the import path.
            return cls((examples,), Path.cwd(), (examples,), bundled=True)
        paths = [absolute(os.path.expanduser(name)) for name in given or [_FOLDER]]  # noqa: PTH111 - never raises
        if missing := [path for path in paths if not os.path.exists(path)]:  # noqa: PTH110 - never raises
            origin = "" if argument else ", which AGENT_MANIFEST_FILE names"
            raise ConfigError(*(f"there is no registry at {path}{origin}" for path in missing))
        paths = [
            path / _FOLDER if (path / _FOLDER).is_dir() and not _manifest_in(path) else path for path in paths
        ]
        folders = tuple(dict.fromkeys(map(_registry_folder, paths)))
        return cls(tuple(paths), _project_root(paths[0]), folders, bundled=folders[0].resolve() == examples)

    def load_env(self) -> None:
        """Add the variables of the project's .env that are not set already."""
        path = self.root / ".env"
        if os.path.isdir(path) or not os.path.exists(path):  # noqa: PTH110, PTH112 - never raise
            return
        text = read_text(path)
        # python-dotenv would go on without the line, which may be the one that turns a guard on.
        for written, line in (each.original for each in parse_stream(StringIO(text)) if each.error):
            blank_lines = written.removesuffix(written.lstrip()).count("\n")
            raise Source(path, line + blank_lines).error("write NAME=value, and close any quote")
        try:
            load_dotenv(stream=StringIO(text))
        except ValueError:
            raise Source(path).error("it holds a character that the environment cannot take") from None

    def read(self) -> Listing:
        reader = _Reader(self.root)
        named: dict[str, Entry | None] = {}
        for path in self.paths:
            named |= reader.read(path, alone=len(self.paths) == 1)
        # A manifest that cannot be read may be the one that switches networks off.
        entries = {name: entry for name, entry in named.items() if entry and reader.complete}
        return Listing(entries, reader.checker.problems, frozenset(reader.files), reader.complete)


def _manifest_in(folder: Path) -> Path | None:
    return next(filter(Path.is_file, (folder / f"manifest{suffix}" for suffix in SUFFIXES)), None)


def _registry_folder(path: Path) -> Path:
    folder = path if path.is_dir() else path.parent
    return next((each for each in (folder, *folder.parents) if each.name == _FOLDER), folder)


def _project_root(path: Path) -> Path:
    """The parent of the registry folder, unless a file stands alone with its code beside it."""
    folder = _registry_folder(path)
    is_registry = (
        path.is_dir() or folder.name == _FOLDER or path.stem.startswith("manifest") or _manifest_in(folder)
    )
    has_code_above = any((folder.parent / name).is_dir() for name in ("coded_tools", "middleware"))
    return folder.parent if is_registry or has_code_above else folder


def _lists_nodes(document: Document) -> bool:
    data = document.data if isinstance(document.data, dict) else {}
    return any(
        key in NODE_LISTS or (isinstance(data[key], list) and resembled(key, NODE_LISTS)) for key in data
    )


class _Reader:
    """One reading of a registry."""

    def __init__(self, root: Path) -> None:
        self.checker = Checker()
        self.files: set[Path] = set()
        self.complete = True
        self._root = root

    def read(self, path: Path, *, alone: bool) -> dict[str, Entry | None]:
        if path.is_dir():
            self.files.update(path / f"manifest{suffix}" for suffix in SUFFIXES)
            manifest = _manifest_in(path)
            return self._manifest(manifest) if manifest else self._folder(path)
        if path.suffix == ".py":
            return {path.stem: Entry(path.stem, path, source=Source(path, 1))}
        return self._file(path) if alone and self._is_network(path) else self._manifest(path)

    def _document(self, path: Path) -> Document | DocumentError:
        result: Document | DocumentError
        try:
            result = read_document(path, self._root, optional_includes=True)
        except DocumentError as error:
            result = error
        self.files |= result.files
        return result

    def _is_network(self, path: Path) -> bool:
        document = self._document(path)
        if isinstance(document, Document) and isinstance(document.data, dict):
            if _lists_nodes(document):
                return True
            if any(key.lower().endswith(LISTED_SUFFIXES) for key in document.data):
                return False
        return "manifest" not in path.stem.lower() or _mentions_nodes(path)

    def _manifest(self, path: Path) -> dict[str, Entry | None]:
        document = self._document(path)
        if isinstance(document, DocumentError):
            self.checker.add(document.problems)
            self.complete = False
            return {}
        self.checker.add(document.warnings)
        self.complete &= isinstance(document.data, dict)
        entries = read_manifest(document, path.parent, self.checker)
        for name, entry in entries.items():
            if entry and not os.path.isfile(entry.path):  # noqa: PTH113 - never raises
                self.checker.error(entry.source, f"there is no file {entry.path}")
                self.files.add(entry.path)
                entries[name] = None
        return entries

    def _folder(self, folder: Path) -> dict[str, Entry | None]:
        paths = []
        for directory, inner, names in os.walk(folder):
            self.files.add(Path(directory))  # A new file changes its folder's time.
            inner[:] = [name for name in inner if not name.startswith((".", "__"))]
            paths += [
                Path(directory, name) for name in names if name.lower().endswith(SUFFIXES) and name[0] != "."
            ]
        documents = {path: self._document(path) for path in sorted(filter(Path.is_file, paths))}
        included = {file for path, document in documents.items() for file in document.files - {path}}
        entries: dict[str, Entry | None] = {}
        for path, document in documents.items():
            if isinstance(document, DocumentError):
                # A fragment may lean on the keys of the file that includes it.
                is_network = path not in included and _mentions_nodes(path, unreadable=True)
            else:
                is_network = _lists_nodes(document) and (path not in included or self._stands_alone(path))
            if not is_network:
                continue
            name = network_name(path.relative_to(folder))
            if earlier := entries.get(name):
                self.checker.error(Source(path, 1), f"{earlier.path.name} already has the name '{name}'")
            else:
                entries[name] = Entry(name, path, source=Source(path, 1))
        return entries

    def _stands_alone(self, path: Path) -> bool:
        return all(problem.warning for problem in load_network(path.stem, path, self._root).problems)

    def _file(self, path: Path) -> dict[str, Entry | None]:
        """One network, and unlisted, the neighbours that it calls as `/name`."""
        folder = _registry_folder(path)
        name = network_name(path.relative_to(folder))
        waiting = [Entry(name, path, source=Source(path, 1))]
        entries: dict[str, Entry | None] = {name: waiting[0]}
        for entry in waiting:
            loaded = load_network(entry.name, entry.path, self._root)
            self.files |= loaded.files
            callees = [
                callee for node in (loaded.spec.nodes if loaded.spec else ()) for callee in node.callees
            ]
            for name in (callee[1:] for callee in callees if re.fullmatch(r"(?:/\w[\w.-]{0,200})+", callee)):
                candidates = [folder / f"{name}{suffix}" for suffix in SUFFIXES]
                self.files.update(candidates)
                if name not in entries and (file := next(filter(os.path.isfile, candidates), None)):
                    waiting.append(Entry(name, file, public=False, mcp=False, source=Source(file, 1)))
                    entries[name] = waiting[-1]
        return entries


def _mentions_nodes(path: Path, *, unreadable: bool = False) -> bool:
    """Whether a file that does not parse was meant as a network."""
    try:
        return bool(_NODE_LIST.search(read_text(path)))
    except ConfigError:
        return unreadable
