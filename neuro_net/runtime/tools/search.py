"""Finds the code that a node's `class` names."""

import inspect
import os
import sys
from contextlib import suppress
from hashlib import sha256
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool, BaseToolkit

from neuro_net.coded_tool import TOOL_MARK, CodedTool
from neuro_net.config.settings import Settings
from neuro_net.runtime.importing import ImportFailure, import_object


class ToolSearch:
    """For network `a/b`, tries the path as written, then beneath ROOT.a.b, ROOT.a and ROOT for each root."""

    def __init__(self, settings: Settings, root: Path) -> None:
        entries = (each.strip() for each in (settings.tool_path or "coded_tools").split(os.pathsep))
        self._roots = [_package(each, root) for each in entries if each]
        self._only = settings.tool_path_only

    def find(self, network: str, path: str, *, trusted: bool = False) -> Any:
        """Raises ImportFailure. A broken module ends the search, lest another tool run in its place."""
        packages = self._packages(network, path, trusted)
        misses, others = [], []
        for package in packages:
            try:
                found = import_object(path, package)
            except ImportFailure as error:
                if not error.absent:
                    raise
                misses.append(error)
                continue
            if _is_tool(found):
                return found
            others.append(found)  # Such as the standard library's calendar.Calendar.
        # A module that exists and lacks the name is the likeliest mistake.
        near = [str(each) for each in misses if each.__cause__ is None]
        if others and not near:
            return others[-1]
        tried = ", ".join(f"{package}.{path}".lstrip(".") for package in packages)
        reason = near[-1] if near else misses[0]
        limit = "; --tool-path-only rules out other modules" if self._only else ""
        raise ImportFailure(f"{reason} (tried {tried}{limit})", absent=True)

    def _packages(self, network: str, path: str, trusted: bool) -> list[str]:
        folders = network.split("/")
        depths = range(len(folders), -1, -1)
        packages = [".".join([root, *folders[:depth]]) for root in self._roots for depth in depths]
        is_trusted = trusted or path.startswith(tuple(f"{root}." for root in ("neuro_net", *self._roots)))
        return ["", *packages] if is_trusted or not self._only else packages


def _is_tool(target: Any) -> bool:
    kind = target if inspect.isclass(target) else type(target)
    return issubclass(kind, CodedTool | BaseTool | BaseToolkit) or hasattr(target, TOOL_MARK)


def _package(entry: str, project: Path) -> str:
    """Name the package for an entry of the tool path, which is a dotted name or a folder."""
    folder = (project / entry).resolve()
    if not folder.is_dir() and all(part.isidentifier() for part in entry.split(".")):
        return entry
    # Its own name where it has one, so that tools that import each other share their modules.
    for base in (Path(each).resolve() for each in (str(project), *sys.path)):
        for place in (Path(os.path.normpath(project.resolve() / entry)), folder):
            parts = place.relative_to(base).parts if base in place.parents else ()
            if parts and "." not in "".join(parts) and _imports_from(parts[0], base):
                return ".".join(parts)
    parent = ModuleSpec(f"_tools_{sha256(bytes(folder.parent)).hexdigest()[:8]}", None)
    parent.submodule_search_locations = [str(folder.parent)]
    sys.modules.setdefault(parent.name, module_from_spec(parent))
    return f"{parent.name}.{folder.name}"


def _imports_from(name: str, base: Path) -> bool:
    """False if `base` is not on the import path, or another package of that name hides this one."""
    with suppress(ValueError):  # A module without a spec.
        spec = find_spec(name)
        places = (spec and spec.submodule_search_locations) or ()
        return any(Path(each).resolve() == (base / name).resolve() for each in places)
    return False
