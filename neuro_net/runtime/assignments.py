"""Keeps a node's output for templates and later steps, and sets the variables that it assigns."""

import re
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

from neuro_net import jsonish
from neuro_net.config.notation import ROOT
from neuro_net.config.parameters import validator_of
from neuro_net.config.schema import NetworkSpec, NodeSpec, VariableSpec
from neuro_net.config.source import Source
from neuro_net.errors import Code, TurnError, did_you_mean
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.structure_formats import split_structure
from neuro_net.runtime.structured_output import guarded_structure
from neuro_net.runtime.templates import Templates
from neuro_net.runtime.tools.base import as_text

Getter = Callable[[Frame], Any]

_REFERENCE = re.compile(r"[\w-]+\.output(?:\.\w+)*")


def getter_of(value: Any, source: Source, what: str, templates: Templates) -> Getter | None:
    """For a value that is `node.output.field` or a template. Anything else is a constant."""
    if not isinstance(value, str):
        return None
    text = f"{{{{ {value} }}}}" if _REFERENCE.fullmatch(value) else value
    template = templates.compile(text, source, what, all_tags=True)
    return template.value if template else None


def constant(value: Any) -> Getter:
    return lambda _: deepcopy(value)


def typed(value: Any, variable: VariableSpec) -> Any:
    """Text becomes the number, flag or list that it spells, and the reverse. Raises ValueError."""
    fits = validator_of(jsonish.dumps(variable.json_schema)).is_valid
    if fits(value):
        return value
    if isinstance(value, str):
        other = value.strip()
        with suppress(ValueError):
            other = other if fits(other) else jsonish.loads(other)
    else:
        other = as_text(value)
    if value is None or not fits(other):
        raise ValueError(f"does not fit the type {as_text(variable.json_schema)}")
    return other


def check_default(name: str, variable: VariableSpec) -> None:
    try:
        if variable.default is not None:
            typed(variable.default, variable)
    except ValueError as error:
        raise variable.source.error(f"the default of the variable '{name}' {error}") from None


def start_variables(client: Frame, spec: NetworkSpec) -> None:
    """A called network's variables last for that call, and are not its caller's."""
    if client.parent:
        client.memo.setdefault("variables", {})
    values = client.variables.public
    for name, variable in spec.variables.items():
        if name not in values and variable.default is not None:
            values[name] = deepcopy(typed(variable.default, variable))


class Recorder:
    def __init__(self, node: NodeSpec, spec: NetworkSpec, templates: Templates) -> None:
        """Raises ConfigError."""
        self._node = node
        self._variables = spec.variables
        self._getters: dict[str, Getter] = {}
        for name, value in node.variable_assignments.items():
            place = node.source.at("variable_assignments", name)
            if name not in spec.variables:
                hint = did_you_mean(name, spec.variables) or "; declare it under 'variables'"
                raise place.error(f"unknown variable '{name}'{hint}")
            try:
                getter = getter_of(value, place, f"the assignment to '{name}'", templates)
                self._getters[name] = getter or constant(typed(value, spec.variables[name]))
            except ValueError as error:
                raise place.error(f"the value for '{name}' {error}") from None

    def record(self, frame: Frame, answer: str) -> None:
        name, outputs = self._node.name, frame.outputs
        value = self._value(frame, answer)
        runs = outputs.pop(name, {}).get("runs", 0) + 1  # The newest is last.
        outputs[name] = {"output": value, "runs": runs}
        # All are worked out first, so that their order does not matter.
        for variable, assigned in [(key, get(frame)) for key, get in self._getters.items()]:
            self._assign(frame, variable, assigned)

    def _value(self, frame: Frame, answer: str) -> Any:
        node = self._node
        if frame.memo.get("structured"):
            structure = guarded_structure(frame, answer)
            return structure[ROOT] if list(structure) == [ROOT] else structure
        if not node.is_agent and answer.startswith(("{", "[")):
            with suppress(ValueError):
                return jsonish.loads(answer)
        if node.structure_formats or (node.network and answer.startswith("```json")):
            return split_structure(answer)[1] or answer
        return answer

    def _assign(self, frame: Frame, name: str, value: Any) -> None:
        variables = frame.variables
        try:
            variables.public[name] = typed(value, self._variables[name])
        except ValueError as error:
            if value is not None:
                raise TurnError(
                    Code.MODEL_ERROR, f"{frame.agent}'s value for the variable '{name}' {error}"
                ) from None
            return
        if frame.veiled or (variables.veiled and "variables" in str(self._node.variable_assignments[name])):
            variables.veiled.add(name)
        else:
            variables.veiled.discard(name)
