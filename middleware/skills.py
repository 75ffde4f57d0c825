"""Offers skills in the Agent Skills format, which an agent loads when it needs them."""

import asyncio
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import yaml
from langchain_core.tools import ToolException

from .policy import PolicyMiddleware
from .tool_specs import ToolSpec, text

FILE = "SKILL.md"
MAX_FILE_BYTES = 256 * 1024
MAX_LISTED = 200
_MAX_NAME, _MAX_DESCRIPTION = 64, 1024
_FRONT_MATTER = re.compile(r"(\s*)---[ \t]*(\n.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")


class Skill(NamedTuple):
    name: str
    description: str
    folder: Path

    def instructions(self) -> str:
        content = self.read(FILE)
        matter = _FRONT_MATTER.match(content)
        body = content[matter.end() if matter else 0 :].strip()
        paths = list(islice(self._resources(), MAX_LISTED + 1))
        files = "".join(f"\n- {path}" for path in paths[:MAX_LISTED])
        if paths[MAX_LISTED:]:
            files += f"\nOnly the first {MAX_LISTED} are listed. It can open the others too."
        return f"{body}\n\nFiles that read_skill_resource can open:{files}" if files else body

    def read(self, path: str) -> str:
        if not (file := self._inside(path)):
            raise ToolException(f"The skill {self.name} has no file '{path}'.")
        try:
            return _text_of(file)
        except ValueError as error:
            raise ToolException(f"'{path}' cannot be read: {error}.") from None

    def _inside(self, path: str) -> Path | None:
        """The file, unless it is hidden or, once links are followed, outside the skill's folder."""
        try:
            file = (self.folder / path.replace("\\", "/")).resolve()
            is_hidden = any(part.startswith(".") for part in file.relative_to(self.folder).parts)
            return file if file.is_file() and not is_hidden else None
        except (OSError, ValueError, RuntimeError):
            return None

    def _resources(self) -> Iterator[str]:
        for parent, folders, names in os.walk(self.folder):
            folders[:] = sorted(each for each in folders if not each.startswith((".", "__pycache__")))
            paths = (Path(parent, name).relative_to(self.folder).as_posix() for name in sorted(names))
            yield from (path for path in paths if path != FILE and self._inside(path))


class Catalog:
    def __init__(self, skills: dict[str, Skill]) -> None:
        self.skills = skills
        self.note = (
            "You have these skills. When one fits the task, call load_skill and follow what it returns."
            + "".join(f"\n- {skill.name}: {skill.description}" for skill in skills.values())
        )
        name = {"name": text("The skill.", enum=list(skills))}
        self.load = ToolSpec("load_skill", "Get a skill's instructions.", name)
        path = {"path": text("Relative to the skill's folder.")}
        self.read = ToolSpec("read_skill_resource", "Read a file that a skill refers to.", name | path)


class SkillsMiddleware(PolicyMiddleware):
    """Lists the skills in the system prompt, and adds two tools that read them. See docs/skills.md."""

    @classmethod
    def load(cls, project_root: Path, skill_sources: list[str]) -> Catalog:
        if not skill_sources:
            raise ValueError("`skill_sources` is empty")
        skills: dict[str, Skill] = {}
        for folder in (each for source in skill_sources for each in _folders(project_root, source)):
            skill = _parse(folder)
            if (first := skills.setdefault(skill.name, skill)) != skill:
                raise ValueError(f"{first.folder} and {skill.folder} both hold a skill '{skill.name}'")
        return Catalog(skills)

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog.note)
        self._skills = catalog.skills
        self.tools = [catalog.load.tool(self._load), catalog.read.tool(self._read)]

    async def _load(self, name: str) -> str:
        return await asyncio.to_thread(self._skills[name].instructions)

    async def _read(self, name: str, path: str) -> str:
        return await asyncio.to_thread(self._skills[name].read, path)


def _folders(root: Path, source: str) -> list[Path]:
    if "://" in source:
        raise ValueError("a skill source is a folder, not a URL: copy the skill into the project")
    path = root / os.path.expanduser(source)  # noqa: PTH111 - never raises
    path = path.parent if path.name == FILE else path
    if not path.is_dir():
        raise ValueError(f"there is no folder '{source}' in the project {root}")
    inner = sorted(each for each in path.iterdir() if each.is_dir() and not each.name.startswith("."))
    found = [path] if _has_skill(path) else list(filter(_has_skill, inner))
    if not found:
        raise ValueError(f"neither '{source}' nor a folder in it holds a {FILE}")
    return [each.resolve() for each in found]


def _has_skill(folder: Path) -> bool:
    names = [each.name for each in folder.iterdir() if each.name.upper() in ("SKILL.MD", "SKILL.MD.TXT")]
    if names and FILE not in names:
        raise ValueError(f"{folder / names[0]} must be called {FILE}")
    return bool(names)


def _text_of(file: Path) -> str:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 10} KiB")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise ValueError("it is not UTF-8 text") from None
    except OSError as error:
        raise ValueError(error.strerror) from None


def _is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name == name.lower()


def _parse(folder: Path) -> Skill:
    file, line = folder / FILE, 1
    try:
        if not file.resolve().is_relative_to(folder):
            raise ValueError("it is a link out of the skill's folder; link the folder instead")
        if not (matter := _FRONT_MATTER.match(_text_of(file))):
            raise ValueError("it must begin with a name and a description, between two lines of ---")
        node = yaml.compose(matter[1] + matter[2], yaml.BaseLoader)
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        fields = {}
        for name, limit in (("name", _MAX_NAME), ("description", _MAX_DESCRIPTION)):
            key, value = next((pair for pair in pairs if pair[0].value == name), (None, None))
            line = key.start_mark.line + 1 if key else 1
            fields[name] = " ".join(value.value.split()) if isinstance(value, yaml.ScalarNode) else ""
            if not 0 < len(fields[name]) <= limit:
                raise ValueError(f"it needs a `{name}` of 1 to {limit} characters")
            if name == "name" and not _is_name(fields[name]):
                raise ValueError("a name is lowercase letters and digits, with single hyphens between them")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{file}:{line}: {error.problem}; quote any text that holds ': '") from None
    except (ValueError, OSError, yaml.YAMLError) as error:
        raise ValueError(f"{file}:{line}: {error}") from None
    return Skill(fields["name"], fields["description"], folder)
