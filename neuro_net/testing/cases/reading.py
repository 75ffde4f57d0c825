"""Finds case files and reads them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, InstanceOf, field_validator

from neuro_net.config.checker import Checker, keys_of, resembled
from neuro_net.config.documents import SUFFIXES, Document, DocumentError, absolute, read_document, read_text
from neuro_net.config.schema import Located
from neuro_net.config.source import Source
from neuro_net.config.values import Seconds, listed
from neuro_net.errors import ConfigError, Problem
from neuro_net.events import Json
from neuro_net.testing.cases.checks import Check, read_checks
from neuro_net.testing.script import Reply, as_reply

RECORDING_SUFFIX = ".recording.yaml"
MAX_RUNS = 1000


class Interaction(Located):
    text: str = ""
    approve: bool | None = None
    sly_data: Json | None = None
    chat_filter: Literal["MINIMAL", "MAXIMAL"] = "MINIMAL"
    timeout_in_seconds: Seconds = 0
    continue_conversation: bool = True
    checks: tuple[InstanceOf[Check], ...] = Field(default=(), alias="response")


class Case(Located):
    agent: str
    interactions: tuple[Interaction, ...]
    success_ratio: tuple[int, int] = (1, 1)
    timeout_in_seconds: Seconds = 0
    metadata: dict[str, str] = Field(default={})
    script: tuple[InstanceOf[Reply], ...] | None = None
    varies: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    # Every case runs in this process, where its model calls can be recorded.
    connections: Annotated[
        tuple[Literal["direct", "http", "https", "mcp", "grpc"], ...], BeforeValidator(listed)
    ] = ()
    use_direct: bool = False

    @field_validator("success_ratio", mode="before")
    @classmethod
    def _ratio(cls, value: Any) -> tuple[int, int]:
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(value))
        if not (match and 1 <= int(match[1]) <= int(match[2]) <= MAX_RUNS):
            raise ValueError(f'should be "k/n", with 1 <= k <= n <= {MAX_RUNS}')
        return int(match[1]), int(match[2])

    @field_validator("varies")
    @classmethod
    def _patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                if re.compile(pattern).match(""):
                    raise ValueError(f"holds '{pattern}', which matches empty text")
            except re.error as error:
                raise ValueError(f"holds '{pattern}', which is not a regular expression: {error}") from None
        return patterns


@dataclass(frozen=True)
class CaseFile:
    path: Path
    case: Case | None
    """None if there are problems."""
    problems: tuple[Problem, ...] = ()

    @property
    def recording(self) -> Path:
        return self.path.with_suffix(RECORDING_SUFFIX)


def find_cases(paths: Sequence[Path], root: Path) -> list[CaseFile]:
    """A named file must be a case. In a folder, other data and what cases include are passed over."""
    paths = [absolute(path) for path in paths]
    if missing := [path for path in paths if not path.exists()]:
        raise ConfigError(*(f"there are no test cases at {path}" for path in missing))
    documents = {path: _document(path, root) for path in _files(paths)}
    included = {file for path, document in documents.items() for file in document.files - {path}}
    files = [
        _read(path, document)
        for path, document in documents.items()
        if path in paths or _is_case(path, document, included=path in included)
    ]
    if not files:
        raise ConfigError(f"there are no test cases in {', '.join(map(str, paths))}")
    owners: dict[Path, Path] = {}
    for file in files:
        if (owner := owners.setdefault(file.recording, file.path)) != file.path:
            raise Source(file.path).error(f"it would share its recording with {owner.name}; rename one")
    return files


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else ():
            hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            is_data = file.suffix.lower() in SUFFIXES and not file.name.endswith(RECORDING_SUFFIX)
            if is_data and not hidden and file.is_file():
                yield file
        if not path.is_dir():
            yield path


def _document(path: Path, root: Path) -> Document | DocumentError:
    try:
        return read_document(path, root)
    except DocumentError as error:
        return error


def _is_case(path: Path, document: Document | DocumentError, *, included: bool) -> bool:
    if isinstance(document, Document):
        keys = document.data if isinstance(document.data, dict) else ()
        found = {resembled(key, ("interactions",)) or key for key in keys} & {"agent", "interactions"}
        return len(found) > included
    try:
        return not included and "interactions" in read_text(path).lower()
    except ConfigError:
        return True


def _read(path: Path, document: Document | DocumentError) -> CaseFile:
    if isinstance(document, DocumentError):
        return CaseFile(path, None, document.problems)
    checker, source, keys = Checker(), document.source, keys_of(Case)
    top = checker.object(document.data, source, "a test case")
    own = {key: value for key, value in top.items() if key in keys or key not in document.referenced}
    data = checker.block(own, source, "a test case", keys)
    written = checker.items(data.get("interactions"), source.at("interactions"), "'interactions'")
    if not written and not checker.errors:
        checker.error(source.at("interactions"), "a test case needs a list of 'interactions'")
    data["interactions"] = [each for item in written if (each := _interaction(*item, checker))]
    if "script" in data:
        data["script"] = list(_script(data["script"], source.at("script"), checker))
        for check in (check for each in data["interactions"] for check in each.checks):
            if check.kind == "gist":
                checker.error(check.source, "a gist needs a real model, and this case has a script")
    case = checker.build(Case, data, source)
    return CaseFile(path, None if checker.errors else case, checker.problems)


def _interaction(value: Any, source: Source, checker: Checker) -> Interaction | None:
    errors = checker.errors
    data = checker.block(value, source, "an interaction", keys_of(Interaction))
    data["response"] = list(read_checks(data.get("response"), source.at("response"), checker))
    read = checker.build(Interaction, data, source)
    if read and checker.errors == errors and bool(read.text.strip()) == (read.approve is not None):
        checker.error(source, "an interaction needs either 'text' or 'approve'")
    return read


def _script(value: Any, source: Source, checker: Checker) -> Iterator[Reply]:
    for step, place in checker.items(value, source, "'script'"):
        errors = checker.errors
        if isinstance(step, dict):
            step = checker.block(step, place, "a reply", ("text", "calls"))
            calls = checker.items(step.get("calls"), place.at("calls"), "'calls'")
            step["calls"] = [checker.block(call, at, "a call", ("name", "args")) for call, at in calls]
            is_whole = isinstance(step.get("text", ""), str) and all(
                isinstance(call.get("name"), str) for call in step["calls"]
            )
        else:
            is_whole = isinstance(step, str)
        if checker.errors == errors and is_whole:
            yield as_reply(step)
        elif checker.errors == errors:
            checker.error(place, "a reply should be text in quotes, or { calls = [{ name = …, args {…} }] }")
