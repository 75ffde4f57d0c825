"""Templates in instructions, conditions and values. Jinja is imported only for a network that has one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from neuro_net import jsonish
from neuro_net.config.schema import NetworkSpec
from neuro_net.config.source import Source
from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.events import Json
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.templates.tags import identifier, marked

if TYPE_CHECKING:
    from neuro_net.runtime.templates.sandbox import Compiled

MAX_CODE = 100_000
"""The characters inside all the tags of one network. Compiling them is what takes time."""

_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_DATE = {"today": _TEXT, "now": _TEXT, "weekday": _TEXT, "year": _NUMBER}


def _date(frame: Frame) -> Json:
    now = datetime.now().astimezone()
    moment = now.isoformat(timespec="seconds")
    return {"today": moment[:10], "now": moment, "weekday": f"{now:%A}", "year": now.year}


def _variables(frame: Frame) -> Json:
    values = frame.variables.public
    return {name: values.get(name) for name in frame.network.spec.variables}


# All that a template can read, besides nodes' outputs.
_VALUES: dict[str, Callable[[Frame], Any]] = {
    "date": _date,
    "variables": _variables,
    "tenant": lambda frame: {**frame.run.caller.tenant_info, "id": frame.run.caller.tenant},
    "subject": lambda frame: {**frame.run.caller.claims, "id": frame.run.caller.subject},
    "input": lambda frame: frame.home.memo.get("input"),
}


@dataclass(frozen=True, slots=True)
class Template:
    _compiled: Compiled
    _values: Mapping[str, Callable[[Frame], Any]]
    _what: str

    def text(self, frame: Frame, screen: Callable[[str], str] | None = None) -> str:
        """`screen` rewrites each value that is put in."""
        return self._render(frame, screen)[0]

    def value(self, frame: Frame) -> Any:
        return self._render(frame, None)[1]

    def _render(self, frame: Frame, screen: Callable[[str], str] | None) -> tuple[str, Any]:
        from neuro_net.runtime.templates.sandbox import MAX_WORK, TooMuchWork

        # As JSON, so that no live object is in reach.
        values = jsonish.loads(jsonish.dumps({name: get(frame) for name, get in self._values.items()}))
        try:
            return self._compiled.render(values, screen)
        except TooMuchWork:
            message = f"{self._what} reads or writes more than {MAX_WORK:,} characters"
            raise TurnError(Code.TOO_LARGE, message) from None
        except Exception as error:  # Its text may quote a value.
            advice = "a value is missing, or has another type than the template expects"
            raise TurnError(
                Code.BROKEN_NETWORK, f"{self._what} raised {type(error).__name__}: {advice}"
            ) from None


class Templates:
    """Compiles one network's templates. `outputs` has the schema of each node that records its output."""

    def __init__(self, spec: NetworkSpec, outputs: Mapping[str, Json]) -> None:
        self._nodes = {identifier(name): name for name in outputs}
        self._variables = spec.variables
        self.size = 0
        self._known: Json = {
            **{
                identifier(name): {"properties": {"output": schema, "runs": _NUMBER}}
                for name, schema in outputs.items()
            },
            "date": {"properties": _DATE},
            "variables": {"properties": {name: each.json_schema for name, each in spec.variables.items()}},
            "tenant": {},
            "subject": {},
            **({"input": _TEXT} if spec.architecture == "workflow" else {}),
        }
        # A file without these keys may have been written for neuro-san, where braces mean nothing.
        self._expects_tags = spec.architecture != "tree" or bool(
            spec.variables or any(node.structured_output or node.agent_type for node in spec.nodes)
        )

    def compile(self, text: str, source: Source, what: str, *, all_tags: bool = False) -> Template | None:
        """Return None for a text without tags. Raises ConfigError."""
        try:
            if (code := marked(text, self._claims, all_tags=all_tags)) is None:
                return None
            self.size += sum(len(each) + 20 for each in code.split("\0")[1::2])
            if self.size > MAX_CODE:
                raise ValueError(f"the network's tags have more than {MAX_CODE:,} characters")
            return self._template(code, what)
        except ValueError as error:
            raise source.error(f"{what}: {error}") from None
        except RecursionError:
            raise source.error(f"{what}: the template nests too deeply") from None

    def compile_later(self, text: str, what: str) -> Template | None:
        """For text that arrives after the load. Raises TurnError."""
        try:
            return copy(self).compile(text, Source(), what)
        except ConfigError as error:
            raise TurnError(Code.BROKEN_NETWORK, str(error)) from None

    def _template(self, code: str, what: str) -> Template:
        from neuro_net.runtime.templates import names, sandbox

        tree = sandbox.parse(code)
        used = names.check_names(tree, self._known)
        return Template(sandbox.Compiled(tree), {name: self._getter(name) for name in used}, what)

    def _getter(self, name: str) -> Callable[[Frame], Any]:
        if name in _VALUES and (name != "input" or self._known[name] is _TEXT):
            return _VALUES[name]
        node = self._nodes[name]
        return lambda frame: frame.outputs.get(node) or {"runs": 0}

    def _claims(self, name: str, field: str | None) -> bool:
        name = identifier(name)
        if self._expects_tags:
            return bool(field) or name in self._known or name in self._variables
        return bool(field) and name in self._known and field in self._known[name].get("properties", [field])
