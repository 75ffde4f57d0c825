"""The part of Jinja that templates may use. It reads plain data alone, and its work is counted."""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import jinja2
from jinja2 import nodes, pass_context
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from neuro_net import jsonish
from neuro_net.errors import did_you_mean
from neuro_net.events import Json
from neuro_net.runtime.templates import tags

MAX_WORK = 2_000_000
"""The characters that one rendering may read, and may write. A turn of a loop counts as a few hundred."""

_RENDERING = "neuro_net_rendering"
_SYNTAX = (
    *(
        nodes.Output,
        nodes.TemplateData,
        nodes.If,
        nodes.For,
        nodes.Name,
        nodes.Const,
        nodes.List,
        nodes.Tuple,
    ),
    *(nodes.Getattr, nodes.Getitem, nodes.Slice, nodes.Filter, nodes.Test, nodes.Keyword, nodes.CondExpr),
    *(nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not, nodes.Neg, nodes.Pos, nodes.Concat),
    *(nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Mod),
)
_FILTERS = (
    "abs",
    "capitalize",
    "default",
    "first",
    "float",
    "int",
    "last",
    "length",
    "lower",
    "trim",
    "upper",
)
_TESTS = ("defined", "undefined", "none", "string", "number", "mapping", "true", "false")
_LOOP_FIELDS = ("index", "index0", "first", "last", "length")


class TooMuchWork(Exception):  # noqa: N818
    pass


@dataclass(slots=True)
class _Rendering:
    screen: Callable[[str], str] | None
    work: int = 0
    last: Any = None

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise TooMuchWork


def _text(value: Any) -> str:
    if value is None or isinstance(value, jinja2.Undefined):
        return ""
    return value if isinstance(value, str) else jsonish.dumps(value).decode()


@pass_context
def _print(context: Context, value: Any) -> str:
    rendering: _Rendering = context[_RENDERING]
    rendering.last = None if isinstance(value, jinja2.Undefined) else value
    return rendering.screen(_text(value)) if rendering.screen else _text(value)


@pass_context
def _counted(context: Context, value: Any, each: int = 0) -> Any:
    work = each * len(value) if each and isinstance(value, Sized) else 0
    context[_RENDERING].spend(work + len(_text(value)))
    return () if each and value is None else value


@pass_context
def _join(context: Context, items: Any, separator: str = "") -> str:
    context[_RENDERING].spend(len(items) * (len(separator) + 20))
    return separator.join(map(_text, items))


@pass_context
def _replace(context: Context, value: Any, old: str, new: str) -> str:
    context[_RENDERING].spend(_text(value).count(old) * len(new))
    return _text(value).replace(old, new)


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset("*%")

    def getitem(self, obj: Any, argument: Any) -> Any:
        """No attribute of any object is in reach: a dot reads a key."""
        if isinstance(obj, LoopContext) and argument in _LOOP_FIELDS:
            return getattr(obj, argument)
        if isinstance(obj, Mapping) and argument in obj:
            return obj[argument]
        is_index = isinstance(obj, list | tuple | str) and isinstance(argument, int)
        return (
            obj[argument] if is_index and -len(obj) <= argument < len(obj) else self.undefined(name=argument)
        )

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if not all(isinstance(each, int | float) and abs(each) < 1e30 for each in (left, right)):
            raise TypeError(f"{operator} takes two numbers")
        return super().call_binop(context, operator, left, right)


_JINJA = _Sandbox(
    block_start_string=tags.BLOCK_START,
    block_end_string=tags.BLOCK_END,
    variable_start_string=tags.VALUE_START,
    variable_end_string=tags.VALUE_END,
    comment_start_string=tags.COMMENT,
    keep_trailing_newline=True,
    optimized=False,
    finalize=_print,
    undefined=jinja2.ChainableUndefined,
)
_JINJA.globals.clear()
_JINJA.tests = {name: _JINJA.tests[name] for name in _TESTS}
_OFFERED: dict[str, Any] = {name: _JINJA.filters[name] for name in _FILTERS} | {
    "items": lambda value: list(value.items()) if value else [],
    "join": _join,
    "replace": _replace,
    "round": lambda value, digits=None: round(float(value), digits),
    "string": _text,
    "tojson": lambda value: jsonish.dumps(value).decode(),
}
_JINJA.filters = _OFFERED | {"counted": _counted}


def parse(source: str) -> nodes.Template:
    """Raises ValueError for what is not Jinja, or not allowed."""
    try:
        tree = _JINJA.parse(source)
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(str(error.message).replace("\0", "")) from None
    for node in tree.find_all(nodes.Node):
        if not isinstance(node, _SYNTAX) or getattr(node, "recursive", False):
            raise ValueError("a template has values, filters, `if` and `for`; it cannot call, set or import")
        known = _OFFERED if isinstance(node, nodes.Filter) else _TESTS
        if isinstance(node, nodes.Filter | nodes.Test) and node.name not in known:
            hint = did_you_mean(node.name, known) or f"; there are {', '.join(sorted(known))}"
            raise ValueError(f"unknown {type(node).__name__.lower()} '{node.name}'{hint}")
    return tree


class _Counting(NodeTransformer):
    """Charges each value that is read or made, and each turn of a loop."""

    def visit(self, node: nodes.Node, *args: Any, is_part: bool = False, **kwargs: Any) -> Any:
        if isinstance(node, nodes.Getattr | nodes.Getitem):
            node.node = self.visit(node.node, is_part=True)
            if isinstance(node, nodes.Getitem):
                node.arg = self.visit(node.arg)
        elif isinstance(node, nodes.For):
            each = sum(30 + len(str(getattr(part, "value", ""))) for part in node.find_all(nodes.Node))
            self.generic_visit(node)
            node.iter = _charge(node.iter, each)
        else:
            self.generic_visit(node)
        is_read = isinstance(node, nodes.Getattr | nodes.Getitem) or getattr(node, "ctx", "") == "load"
        return _charge(node) if isinstance(node, nodes.Filter) or (is_read and not is_part) else node


def _charge(node: nodes.Node, each: int = 0) -> nodes.Filter:
    return nodes.Filter(node, "counted", [nodes.Const(each)], [], None, None, lineno=node.lineno)


class Compiled:
    def __init__(self, tree: nodes.Template) -> None:
        """Raises ValueError."""
        match tree.body:
            case [nodes.Output(nodes=[only])]:
                self._is_one_value = not isinstance(only, nodes.TemplateData)
            case _:
                self._is_one_value = False
        try:
            self._template = _JINJA.from_string(_Counting().visit(tree).set_environment(_JINJA))
        except (jinja2.TemplateError, SyntaxError) as error:
            raise ValueError(str(error)) from None

    def render(self, values: Json, screen: Callable[[str], str] | None = None) -> tuple[str, Any]:
        """Return the text and its value, which for a template of one tag keeps its type."""
        rendering, pieces, size = _Rendering(screen), [], 0
        for piece in self._template.generate(values | {_RENDERING: rendering}):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_WORK:
                raise TooMuchWork
        text = "".join(pieces)
        return text, rendering.last if self._is_one_value else text
