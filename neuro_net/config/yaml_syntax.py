"""Reads YAML text. Unquoted scalars mean what they do in HOCON, so `no` and `12:30` stay text."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from neuro_net.config.limits import MAX_VALUES, Budget, check_depth, too_many_values
from neuro_net.config.source import Source
from neuro_net.config.syntax import (
    Array,
    Member,
    Node,
    Object,
    Scalar,
    refuse_repeated_keys,
    whole_characters,
)

_TEXT_TAG = "tag:yaml.org,2002:str"
_ODD_SPACE = re.compile(r"(?:^-|^[\w.-]+:)[^\S \t\n]")


def parse_yaml(content: str, file: Path) -> Node:
    if len(content) > MAX_VALUES:
        with suppress(yaml.YAMLError):  # The reader has the last word.
            _check_count(content, file)
    try:
        return _Reader(content, file).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        reason = ", ".join(filter(None, (error.context, error.problem)))
        advice = "; indent with spaces, not tabs" if r"'\t'" in reason else ""
        raise Source(file, line).error(reason + advice) from None
    except yaml.reader.ReaderError as error:
        raise Source(file, content.count("\n", 0, error.position) + 1).error(error.reason) from None


def _check_count(content: str, file: Path) -> None:
    """libyaml counts many times faster than the reader's parser, but it refuses some files that are sound."""
    count, weights = 0.0, [1.0]
    for event in yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.CollectionEndEvent):
            weights.pop()
        elif isinstance(event, yaml.NodeEvent):
            if (count := count + weights[-1]) > MAX_VALUES:
                raise too_many_values(_place(event, file))
            if isinstance(event, yaml.CollectionStartEvent):
                check_depth(len(weights), _place(event, file))
                weights.append(0.5 if isinstance(event, yaml.MappingStartEvent) else 1)  # Half are keys.


def _place(event: Any, file: Path) -> Source:
    return Source(file, event.start_mark.line + 1)


class _Reader:
    """Builds on the parser's events, since PyYAML's own composer has no limit on depth."""

    def __init__(self, content: str, file: Path) -> None:
        self._events = yaml.parse(content, yaml.SafeLoader)
        self._file = file
        self._anchors: dict[str, Node] = {}
        self._budget = Budget()

    def document(self) -> Node:
        root: Node | None = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 1)
                if isinstance(node, Scalar) and node.value is None:
                    continue
                if root is not None:
                    raise _place(event, self._file).error("a file holds one YAML document")
                root = node
        return root or Object(Source(self._file, 1), ())

    def _node(self, event: Any, depth: int) -> Node:
        source = _place(event, self._file)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise source.error(f"the alias *{event.anchor} has no finished anchor before it")
            return self._anchors[event.anchor]
        if event.tag not in (None, _TEXT_TAG):
            raise source.error(f"the YAML tag {event.tag} is not supported")
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            node = _scalar(event, source)
        else:
            check_depth(depth, source)
            items = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                items.append(self._node(inner, depth + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Array(source, tuple(items)) if is_list else self._object(items, source)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _object(self, items: list[Node], source: Source) -> Object:
        own: list[Member] = []
        merged: list[Node] = []
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key, Scalar):
                raise key.source.error("a key must be text")
            is_alone = isinstance(value, Scalar) and not (value.text or value.quoted)
            if is_alone and ":" in key.text and not key.quoted:  # YAML reads `{a:b}` as one key.
                raise key.source.error(f"a space is missing after the ':' in '{key.text[:80]}'")
            if key.text == "<<" and not key.quoted:
                merged += value.items if isinstance(value, Array) else [value]
            else:
                own.append(Member(key.source, key.text, value))
        refuse_repeated_keys(own)
        members = {member.key: member for member in own}
        for base in merged:
            if not isinstance(base, Object):
                raise source.error("only a mapping can be merged with <<")
            self._budget.spend(source, values=len(base.members))
            members = {member.key: member for member in base.members if isinstance(member, Member)} | members
        return Object(source, tuple(members.values()))


def _scalar(event: Any, source: Source) -> Scalar:
    if event.style or event.tag:
        text = whole_characters(event.value, source)
        return Scalar(source, text, text, quoted=True)
    if _ODD_SPACE.match(event.value):
        raise source.error("a no-break or other special space follows the ':' or '-'; type a plain space")
    if event.value in ("", "~"):
        return Scalar(source, None, event.value)
    return Scalar.unquoted(source, event.value)
