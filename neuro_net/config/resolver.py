"""Follows includes, overrides and substitutions, from syntax to plain data with the source of each value."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neuro_net.config.limits import Budget, check_depth
from neuro_net.config.source import Source
from neuro_net.config.syntax import Array, Include, Joined, Member, Node, Object, Reference, Scalar
from neuro_net.errors import Problem, did_you_mean

Chain = tuple[Path, ...]
"""The files through which a value was included."""

Head = Scalar | list["_Slot"] | dict[str, "_Slot"]
"""A value worked out one level deep, so that its parts may refer to each other."""

_LOST_ZERO = re.compile(r"[1-9][0-9]*\.[0-9]*[1-9]0")


@dataclass(slots=True, eq=False)
class _Slot:
    """A key or a list item, with its definitions in order. Another slot stands for that slot's value."""

    layers: list["tuple[Member, Chain] | _Slot"]
    source: Source
    key: str = ""
    head: Head | None = None
    started: bool = False
    done: bool = False


class Resolver:
    def __init__(self, follow: Callable[[Include, Chain], Iterable[tuple[Node, Chain]]]) -> None:
        self.warnings: dict[Problem, None] = {}
        self.referenced: set[str] = set()
        self._follow = follow
        self._work = Budget()
        self._output = Budget()

    def resolve(self, node: Node, chain: Chain) -> tuple[Any, Source]:
        self._root = _Slot([(Member(node.source, "", node), chain)], node.source)
        self._reached = node.source
        try:
            return self._plain(self._root, 1)
        except RecursionError:
            raise self._reached.error("too many substitutions or includes lead one to another") from None

    def _plain(self, slot: _Slot, depth: int) -> tuple[Any, Source]:
        head, place = self._head(slot), slot.source
        self._output.spend(place, values=1, characters=len(head.text if isinstance(head, Scalar) else ""))
        if head is None:
            return None, place
        if isinstance(head, Scalar):
            if isinstance(head.value, float) and _LOST_ZERO.fullmatch(head.text):
                self._warn(place, f"{head.text} is read as the number {head.value}; quote it if it is text")
            return head.value, place
        check_depth(depth, place)
        self._output.spend(
            place, characters=len(head) + sum(map(len, head if isinstance(head, dict) else ()))
        )
        slots = head.values() if isinstance(head, dict) else head
        present = [inner for inner in slots if self._head(inner) is not None]
        keys = [inner.key for inner in present] if isinstance(head, dict) else range(len(present))
        data, sources = {}, {}
        for key, inner in zip(keys, present, strict=True):
            data[key], sources[key] = self._plain(inner, depth + 1)
        return data if isinstance(head, dict) else list(data.values()), place.holding(sources)

    def _warn(self, source: Source, message: str) -> None:
        self.warnings[source.problem(message, warning=True)] = None

    def _head(self, slot: _Slot) -> Head | None:
        """Lay a slot's definitions over each other. Meanwhile a reference to it sees the value so far."""
        if slot.started:
            return slot.head
        slot.started = True
        for layer in _visible(slot):
            if isinstance(layer, _Slot):
                value, source = self._borrow(self._head(layer), slot.source), layer.source
            else:
                member, chain = layer
                value, source = self._evaluate(member.value, chain), member.source
                if member.appends and value is not None:
                    value = self._append(slot.head, value, source)
            if value is None:
                continue
            if slot.key == "middleware":
                self._keep_guards(slot, value, source)
            both = isinstance(slot.head, dict) and isinstance(value, dict)
            slot.head = self._join([slot.head, value], source) if both and slot.head is not None else value
            slot.source = source
        slot.done = True
        return slot.head

    def _keep_guards(self, slot: _Slot, value: Head, source: Source) -> None:
        if not isinstance(slot.head, list) or (isinstance(value, Scalar) and value.value is None):
            return
        kept = {_origin(item) for item in value} if isinstance(value, list) else set()
        if not kept.issuperset(map(_origin, slot.head)):
            earlier = f"{slot.source.file}:{slot.source.line}"
            raise source.error(
                f"this drops the middleware listed at {earlier}; add to it with `middleware += {{...}}`, "
                "or write `middleware = null` first to replace it"
            )

    def _evaluate(self, node: Node, chain: Chain) -> Head | None:
        self._reached = node.source
        match node:
            case Scalar():
                return node
            case Reference():
                return self._look_up(node)
            case Include():
                return self._join([self._evaluate(*each) for each in self._follow(node, chain)], node.source)
            case Array():
                return list(self._items(node, chain))
            case Object():
                slots: dict[str, _Slot] = {}
                for member, via in self._members(node, chain):
                    slots.setdefault(member.key, _Slot([], member.source, member.key)).layers.append(
                        (member, via)
                    )
                return slots
            case Joined():
                return self._join([self._evaluate(piece, chain) for piece in node.pieces], node.source)

    def _items(self, node: Array, chain: Chain) -> Iterator[_Slot]:
        self._work.spend(node.source, values=len(node.items))
        for written in node.items:
            for item, via in (
                self._follow(written, chain) if isinstance(written, Include) else [(written, chain)]
            ):
                if isinstance(written, Include) and isinstance(item, Array):
                    yield from self._items(item, via)
                else:
                    yield _Slot([(Member(item.source, "", item), via)], item.source)

    def _members(self, node: Object, chain: Chain) -> Iterator[tuple[Member, Chain]]:
        self._work.spend(node.source, values=len(node.members))
        for member in node.members:
            if isinstance(member, Member):
                yield member, chain
                continue
            for included, via in self._follow(member, chain):
                if not isinstance(included, Object):
                    raise member.source.error(f"'{member.target}' must hold an object to be included here")
                yield from self._members(included, via)

    def _look_up(self, reference: Reference) -> Head | None:
        self.referenced.add(reference.path[0])
        head, circular, siblings = self._root.head, False, {}
        for step in reference.path:
            siblings = head if isinstance(head, dict) else {}
            slot = siblings.get(step)
            head = self._head(slot) if slot else None
            circular = circular or bool(slot and not slot.done)
        name = ".".join(reference.path)
        if head is None and (text := os.environ.get(name)) is not None:
            head = Scalar(reference.source, text, text)
        if head is None and not reference.optional:
            if circular:
                raise reference.source.error(f"${{{name}}} depends on itself")
            hint = did_you_mean(reference.path[-1], siblings)
            raise reference.source.error(f"${{{name}}} is neither a key nor an environment variable{hint}")
        if isinstance(head, Scalar):
            return Scalar(head.source, head.value, head.text, reference.space)
        return self._borrow(head, reference.source)

    def _borrow(self, head: Head | None, source: Source) -> Head | None:
        """Take an object from elsewhere, such that overriding its keys here leaves it alone there."""
        if not isinstance(head, dict):
            return head
        self._work.spend(source, values=len(head))
        return {key: _Slot([slot], slot.source, key) for key, slot in head.items()}

    def _append(self, head: Head | None, value: Head, source: Source) -> Head | None:
        if isinstance(head, Scalar) and isinstance(head.value, str) and isinstance(value, Scalar):
            return self._join([Scalar(source, head.value, head.text, " "), value], source)
        if isinstance(head, dict) or (isinstance(head, Scalar) and head.value is not None):
            raise source.error("+= adds to a list or to text")
        if isinstance(value, list):  # HOCON would nest the list, and pyhocon would join it.
            raise source.error(
                "`+= [...]` is ambiguous; add each item with +=, or write `key = ${key} [...]`"
            )
        item = _Slot([], source, head=value, started=True, done=True)
        return self._join([head if isinstance(head, list) else None, [item]], source)

    def _join(self, heads: list[Head | None], source: Source) -> Head | None:
        pieces: list[Any] = [head for head in heads if head is not None]
        if len(pieces) < 2:
            return pieces[0] if pieces else None
        if len(set(map(type, pieces))) > 1:
            raise source.error("text, lists and objects cannot be joined; is a comma or a quote missing?")
        if isinstance(pieces[0], Scalar):
            self._work.spend(source, characters=sum(len(piece.text) + len(piece.space) for piece in pieces))
            text = "".join(piece.text + piece.space for piece in pieces[:-1]) + pieces[-1].text
            return Scalar(source, text, text)
        if isinstance(pieces[0], list):
            self._work.spend(source, characters=8 * sum(map(len, pieces)))
            return [item for piece in pieces for item in piece]
        merged: dict[str, _Slot] = pieces[0]
        for piece in pieces[1:]:
            for key, slot in piece.items():
                under = merged[key].layers if key in merged else []
                self._work.spend(source, characters=len(under))
                merged[key] = _Slot(under + slot.layers, slot.source, key)
        return merged


def _visible(slot: _Slot) -> list[tuple[Member, Chain] | _Slot]:
    """The definitions from the last plain value on. Those that it hides need not resolve."""
    for index in range(len(slot.layers) - 1, 0, -1):
        layer = slot.layers[index]
        if isinstance(layer, _Slot) or layer[0].appends or slot.key == "middleware":
            continue
        if isinstance(layer[0].value, Scalar | Array):
            return slot.layers[index:]
    return slot.layers


def _origin(item: _Slot) -> int:
    """Identify a list item by where it was written, so that a file included twice drops nothing."""
    layer = item.layers[0] if item.layers else item
    return id(layer if isinstance(layer, _Slot) else layer[0].value)
