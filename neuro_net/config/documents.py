"""Reads a HOCON, JSON or YAML file, and the files that it includes, into plain data."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from glob import iglob
from pathlib import Path
from typing import Any

from neuro_net.config.hocon import parse_hocon
from neuro_net.config.limits import MAX_FILE_BYTES
from neuro_net.config.resolver import Chain, Resolver
from neuro_net.config.source import Source
from neuro_net.config.syntax import Include, Node
from neuro_net.config.yaml_syntax import parse_yaml
from neuro_net.errors import ConfigError, Problem

SUFFIXES = (".hocon", ".conf", ".json", ".yaml", ".yml")


@dataclass(frozen=True, slots=True)
class Document:
    data: Any
    source: Source
    files: frozenset[Path]
    """Every file that was read or looked for."""
    warnings: tuple[Problem, ...] = ()
    referenced: frozenset[str] = frozenset()
    """The top-level keys that substitutions use."""


class DocumentError(ConfigError):
    """A file cannot be read. Saving one of `files` may mend it."""

    files: frozenset[Path] = frozenset()


def read_document(path: Path, root: Path, *, optional_includes: bool = False) -> Document:
    """Read `path`. An include is looked for beside the file that names it, then in `root`."""
    files = _Files(absolute(root), optional_includes)
    resolver = Resolver(files.follow)
    try:
        data, source = resolver.resolve(*files.read(absolute(path), ()))
    except ConfigError as error:
        failure = DocumentError(*error.problems)
        failure.files = frozenset(files.touched)
        raise failure from None
    warnings = (*files.warnings, *resolver.warnings)
    return Document(data, source, frozenset(files.touched), warnings, frozenset(resolver.referenced))


def absolute(path: str | Path) -> Path:
    """Symbolic links stay as they are, since a deployment may point them elsewhere while we run."""
    return Path(os.path.normpath(Path(path).absolute()))


class _Files:
    """The files of one document."""

    def __init__(self, root: Path, optional_includes: bool) -> None:
        self.touched: set[Path] = set()
        self.warnings: dict[Problem, None] = {}
        self._root = root
        self._optional_includes = optional_includes
        self._found: dict[tuple[Path, str], list[Path]] = {}
        self._parsed: dict[Path, Node] = {}

    def read(self, path: Path, chain: Chain) -> tuple[Node, Chain]:
        self.touched.add(path)
        if path not in self._parsed:
            self._parsed[path] = _parse(read_text(path), path)
        return self._parsed[path], (*chain, path)

    def follow(self, include: Include, chain: Chain) -> Iterator[tuple[Node, Chain]]:
        key = (chain[-1], include.target)
        if key not in self._found:
            self._found[key] = self._find(include, chain[-1].parent)
        for path in self._found[key]:
            if path in chain:
                circle = " -> ".join(each.name for each in (*chain[chain.index(path) :], path))
                raise include.source.error(f"the includes form a cycle: {circle}")
            yield self.read(path, chain)

    def _find(self, include: Include, beside: Path) -> list[Path]:
        tried = {absolute(folder / include.target): folder for folder in (beside, self._root)}
        for path, folder in tried.items():
            if "\0" in include.target:
                break
            if "*" in include.target or "?" in include.target:
                names = iglob(include.target, root_dir=folder, recursive=True)  # noqa: PTH207 - may be absolute
                found = sorted(absolute(folder / name) for name in names)
            else:
                self.touched.add(path)
                found = [path]
            if found := list(filter(os.path.isfile, found)):
                return found
        message = f"cannot find the include '{include.target}'; tried {' and '.join(map(str, tried))}"
        if include.required or not self._optional_includes:
            raise include.source.error(message)
        self.warnings[include.source.problem(message, warning=True)] = None
        return []


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Source(path).error(f"cannot be read: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise Source(path, 1).error(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Source(path, line).error("this is not UTF-8 text; save the file as UTF-8") from None


@lru_cache(maxsize=256)
def _parse(text: str, path: Path) -> Node:
    """Keyed by content, so that a shared include or an unchanged file is parsed once."""
    if text.startswith("```"):
        raise Source(path, 1).error("this is a Markdown fence; remove its first and last lines")
    try:
        return (parse_yaml if path.suffix.lower() in (".yaml", ".yml") else parse_hocon)(text, path)
    except RecursionError:
        raise Source(path, 1).error("the file nests too deeply to be read from here") from None
