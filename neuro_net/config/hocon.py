"""Reads HOCON and JSON text with pyhocon's grammar.

pyhocon decides what is a comment, a separator, an include, a substitution, a list or an object. The parts
of it that turn text into values lose lines and alter text, so a private copy of its grammar is built with
the stand-ins below. pyhocon itself is left as it is for other users in the process.
"""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from threading import Lock
from types import FunctionType
from typing import Any

import pyparsing as pp
from pyhocon import config_parser  # type: ignore[import-untyped]

from neuro_net.config import syntax
from neuro_net.config.limits import MAX_VALUES, check_depth, too_many_values
from neuro_net.config.source import Source
from neuro_net.config.syntax import Array, Include, Joined, Member, Node, Object, Reference, Scalar

_QUOTED = r'"(?:[^"\\\n]++|\\.)*+"'
_WORD = r'(?:[^\s"\[\]{}#,=$\\\x00-\x1f]++|\\.)++'
_UNQUOTED = rf"(?:{syntax.NUMBER}|(?i:true|false|null))(?=//)|{_WORD}(?:[ \t]++(?!//){_WORD})*+"
_SCALAR = re.compile(
    rf'"""(?P<raw>(?s:.*?))"""(?!")|(?:(?P<quoted>{_QUOTED})|(?P<bare>{_UNQUOTED}))(?P<space>[ \t]*)'
)
_KEY = re.compile(rf'(?:{_QUOTED}|[^\s"\[\]{{}}#,=$\\:+^`?!@*&\x00-\x1f]++|[ \t]++)++')
_BLANK = re.compile(r"(?:[ \t\n,]++|(?:#|//)[^\n]*+)*+")
_REST_OF_COMMENTS = r"[^\n]*+(?:\n++[ \t]*+(?:#|//)[^\n]*+)*+"
_INCLUDE = "(?i:include)"
_PLAIN_MEMBER = re.compile(
    rf"(?!{_INCLUDE})(?P<key>{_KEY.pattern})[:=][ \t]*+(?!//|{_INCLUDE})(?P<value>(?>{_SCALAR.pattern}))"
    rf"(?=[ \t]*+(?:[\n,}}#]|//|\Z)){_BLANK.pattern}"
)
_PLAIN_KEY = re.compile(r'("?)(\w++)\1 ?')
_KEY_PART = re.compile(rf'{_QUOTED}|\.|[^."]+')
# What is not closed runs to the end of its line or of the file, so that no text is scanned twice.
_CLOSED_PIECE = rf'"""(?s:.*?)(?:"""(?!")|\Z)|{_QUOTED}?|\$\{{[^}}\n]*+'
_WRITTEN_VALUE = re.compile(
    rf'{_BLANK.pattern}(?P<value>[\[{{]|(?:{_CLOSED_PIECE}|(?P<bare>[^\n"\[\]{{}}#,=:$]++))'
    rf"(?P<member>[ \t]*+(?:\{{|[:=]\s*+(?:[\[{{]|{_CLOSED_PIECE}|{_UNQUOTED})?))?)?"
)
_LOOKS_LIKE_KEY = re.compile(r":|[\w.-]+[ \t]*:(?:\s|$)")
_HOLDS_KEY = re.compile(r"[ \t]([^\W\d][\w.-]*+)[ \t]*+:(?!//)")
_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\.")
_ESCAPES = config_parser.ConfigParser.REPLACEMENTS | {"\\/": "/"}
# In HOCON files these two stay as written, as in pyhocon, so that "\bword\b" is still a pattern.
_JSON_ESCAPES = _ESCAPES | {"\\b": "\b", "\\f": "\f"}


class _Text(str):
    """The text being parsed. It carries the state of one parse, so that the grammar has none."""

    def begin(self, file: Path) -> None:
        self.file = file
        self.json = file.suffix.lower() == ".json"
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", self))]
        self.depth = 0

    def place(self, offset: int) -> Source:
        return Source(self.file, bisect_right(self.line_starts, min(offset, len(self) - 1)) or 1)

    def unescape(self, text: str, source: Source) -> str:
        if "\\" not in text:
            return text
        known = _JSON_ESCAPES if self.json else _ESCAPES
        text = _ESCAPE.sub(lambda m: chr(int(m[0][2:], 16)) if m[0][2:] else known.get(m[0], m[0]), text)
        return syntax.whole_characters(text, source)

    def path(self, written: str, source: Source) -> tuple[str, ...]:
        """Split a key at the dots that are outside quotes."""
        if plain := _PLAIN_KEY.fullmatch(written):
            return (plain[2],)
        steps: list[list[str]] = [[]]
        for part in _KEY_PART.findall(written.strip()):
            if part == ".":
                steps.append([])
            else:
                steps[-1].append(self.unescape(part[1:-1], source) if part[0] == '"' else part)
        if not all(steps):
            raise source.error("a key here has an empty part; put a key that holds dots in quotes")
        check_depth(len(steps), source)
        return tuple("".join(step) for step in steps)

    def unexpected(self, offset: int) -> str:
        found = self[offset : offset + 1]
        if not found:
            return "the file ends too early"
        if found == '"':
            return "unexpected '\"': a quote is not closed, or an '=' or ':' is missing"
        if found.isspace() and not found.isascii():
            return f"unexpected {found!r}, a no-break or other special space; type a plain space"
        return f"unexpected {found!r}" + ("" if found in "{}[]," else "; is a comma, '=' or quote missing?")


def _scalar(match: re.Match[str], text: _Text, source: Source) -> Scalar:
    if match["raw"] is not None:
        return Scalar(source, match["raw"], match["raw"], quoted=True)
    if match["quoted"]:
        value = text.unescape(match["quoted"][1:-1], source)
        return Scalar(source, value, value, match["space"], quoted=True)
    start, end = match.span("bare")
    # pyhocon would read `a: x b: y` as one text, and `a: ${x} b: y` too.
    if key := _HOLDS_KEY.search(text, start - text.endswith(("} ", "}\t"), 0, start), end):
        raise source.error(f"a comma is missing before '{key[1][:80]}:'; if it is part of a text, add quotes")
    return Scalar.unquoted(source, text.unescape(match["bare"], source), match["space"])


def _key(match: re.Match[str], text: _Text, source: Source) -> Reference:
    return Reference(source, text.path(match[0], source), optional=False, space="")


def _reference(variable: str, optional: bool, space: str, text: _Text, offset: int) -> Reference:
    source = text.place(offset)
    if not _KEY.fullmatch(variable):
        raise source.error("a substitution is written ${key} or ${?key}")
    return Reference(source, text.path(variable, source), optional, space)


def _include(text: Any, offset: int, tokens: pp.ParseResults) -> Include:
    *words, target = tokens
    source: Source = text.place(target.loc)
    if {"url", "package"}.intersection(words) or "://" in target.value:
        raise source.error("only files can be included, not URLs or packages")
    return Include(source, target.value, "required" in words)


class _Token(pp.Token):
    def __init__(
        self, pattern: re.Pattern[str], build: Callable[[re.Match[str], _Text, Source], Node]
    ) -> None:
        super().__init__()
        self.pattern = pattern
        self.build = build

    def parseImpl(self, instring: Any, loc: int, do_actions: bool = True) -> tuple[int, Any]:  # noqa: N802
        if not (match := self.pattern.match(instring, loc)):
            raise pp.ParseException(instring, loc, "", self)
        return match.end(), [self.build(match, instring, instring.place(loc))]


class _PlainMembers(pp.Token):
    """A run of separators, comments and `key = scalar` members, which is most of any file.

    pyhocon's rules read these alike, but in dozens of steps each.
    """

    def parseImpl(self, instring: Any, loc: int, do_actions: bool = True) -> tuple[int, Any]:  # noqa: N802
        members = []
        end = _BLANK.match(instring, loc).end()  # type: ignore[union-attr]
        while match := _PLAIN_MEMBER.match(instring, end):
            source = instring.place(end)
            path = instring.path(match["key"], source)
            members.append(_nested(source, path, _scalar(match, instring, source)))
            end = match.end()
        if end == loc:
            raise pp.ParseException(instring, loc, "", self)
        return end, members


class _Choice(pp.Token):
    """pyhocon's options in their order, from the first that can begin with the text at hand."""

    def __init__(self, starts: tuple[str, ...], options: list[pp.ParserElement]) -> None:
        super().__init__()
        self.starts = re.compile("|".join(f"({start})" for start in starts))
        self.choices = [pp.MatchFirst(options[index:]) for index in range(len(starts))]
        self.set_whitespace_chars(" \t")

    def parseImpl(self, instring: Any, loc: int, do_actions: bool = True) -> tuple[int, Any]:  # noqa: N802
        if not (match := self.starts.match(instring, loc)):
            raise pp.ParseException(instring, loc, "", self)
        return self.choices[match.lastindex - 1].parseImpl(instring, loc, do_actions)  # type: ignore[operator]


class _Value(pp.TokenConverter):
    def postParse(self, instring: str, loc: int, tokenlist: pp.ParseResults) -> list[Node]:  # noqa: N802
        pieces = list(tokenlist)
        if len(pieces) < 2:
            return pieces
        for before, piece in pairwise(pieces):
            if _looks_like_key(piece) and not isinstance(before, Reference):
                raise piece.source.error("a key follows a value: a comma is missing or a brace is misplaced")
        return [Joined(pieces[0].source, tuple(pieces))]


def _looks_like_key(node: Node) -> bool:
    return isinstance(node, Scalar) and not node.quoted and bool(_LOOKS_LIKE_KEY.match(node.text))


class _Brackets(pp.TokenConverter):
    """The inside of a list or an object."""

    pair: str

    def __init__(self, expr: pp.ParserElement, root: bool = False) -> None:
        super().__init__(expr)
        self.root = root

    def parseImpl(self, instring: Any, loc: int, do_actions: bool = True) -> tuple[int, Any]:  # noqa: N802
        source = instring.place(loc)
        instring.depth += 1
        check_depth(instring.depth, source)
        end, tokens = self.expr._parse(instring, loc, do_actions)
        instring.depth -= 1
        end = self.preParse(instring, end)
        if not self.root and end >= len(instring):
            raise source.error(f"the '{self.pair[0]}' here is never closed")
        if not self.root and instring[end] in "]}" and instring[end] != self.pair[1]:
            opener = f"the '{self.pair[0]}' on line {source.line}"
            raise instring.place(end).error(f"unexpected '{instring[end]}' while {opener} is open")
        return end, [self.build(source, list(tokens), instring)]

    def build(self, source: Source, tokens: list[Any], text: _Text) -> Node:
        raise NotImplementedError


class _Array(_Brackets):
    pair = "[]"

    def build(self, source: Source, tokens: list[Any], text: _Text) -> Node:
        return Array(source, tuple(tokens))


class _Object(_Brackets):
    pair = "{}"

    def build(self, source: Source, tokens: list[Any], text: _Text) -> Node:
        members = [each if isinstance(each, Include | Member) else _member(*each) for each in tokens]
        if text.json:
            syntax.refuse_repeated_keys([member for member in members if isinstance(member, Member)])
        return Object(source, tuple(members))


def _member(key: Reference, *rest: Any) -> Member:
    value = Scalar(key.source, "", "") if isinstance(rest[-1], str) else rest[-1]
    first = value.pieces[0] if isinstance(value, Joined) else value
    if first.source.line != key.source.line and _looks_like_key(first):
        raise key.source.error(f"'{key.path[-1]}' has no value")
    return _nested(key.source, key.path, value, appends=rest[0] == "+=")


def _nested(source: Source, path: tuple[str, ...], value: Node, *, appends: bool = False) -> Member:
    member = Member(source, path[-1], value, appends)
    for step in reversed(path[:-1]):
        member = Member(source, step, Object(source, (member,)))
    return member


def _shortened(choice: pp.MatchFirst) -> pp.ParserElement:
    """Spare the choices that pyhocon repeats, among members and among a value's pieces, their dead ends."""
    match choice.exprs:
        case [comment, include, reference, an_object, an_array, _Token() as scalar, *_, line_break]:
            starts = (r"[\n,]*+[ \t]*+(?:#|//)", _INCLUDE, r"\$", r"\{", r"\[", r"[^\n,\]}]")
            return _Choice(starts, [comment, include, reference, an_object, an_array, scalar, line_break])
        case [_, include, pp.Forward() as member, _]:
            plain = _PlainMembers().set_whitespace_chars(" \t")
            return _Choice((_INCLUDE, "[^}]"), [include, plain, member])
    return choice


def _build_grammar() -> pp.ParserElement:
    """Have pyhocon build its grammar once, out of our stand-ins, and keep it."""
    objects: list[_Object] = []

    def keep_object(expr: pp.ParserElement, root: bool = False) -> _Object:
        objects.append(_Object(expr, root))
        return objects[-1]

    stand_ins = {
        # pyhocon tries durations before its other scalars, and quoted keys before its other keys.
        "get_period_expr": lambda: _Token(_SCALAR, _scalar),
        "QuotedString": lambda *_, **__: _Token(_KEY, _key),
        "SkipTo": lambda _: pp.Regex(_REST_OF_COMMENTS),
        "ConfigSubstitution": _reference,
        "ConcatenatedValueParser": _Value,
        "ListParser": _Array,
        "ConfigTreeParser": keep_object,
    }
    parse = config_parser.ConfigParser.parse.__func__
    private = FunctionType(parse.__code__, vars(config_parser) | stand_ins, None, parse.__defaults__)
    empty = _Text()
    empty.begin(Path())
    empty.expandtabs = lambda: empty  # type: ignore[assignment, method-assign, misc]
    private(config_parser.ConfigParser, empty, resolve=False)

    members = objects[-1]
    parts = list(members.visit_all())  # type: ignore[no-untyped-call]
    for part in parts:
        if [action.__name__ for action in part.parseAction] == ["include_config"]:
            part.set_parse_action(_include)
        if isinstance(part, pp.ZeroOrMore) and isinstance(part.expr, pp.MatchFirst):
            part.expr = _shortened(part.expr)
    value = next(part for part in parts if isinstance(part, _Value))
    blank = pp.Regex(_BLANK).suppress()
    return (blank + (pp.FollowedBy(pp.Char("{[")) - value | members) + blank).parse_with_tabs()


_GRAMMAR = _build_grammar()
_LOCK = Lock()  # pyparsing prepares its elements on first use, and promises nothing across threads.


def _check_count(text: _Text) -> None:
    """The grammar would take many seconds to reach the value that is one too many."""
    count = 0 if text.startswith(("{", "["), _BLANK.match(text).end()) else 1  # type: ignore[union-attr]
    for match in _WRITTEN_VALUE.finditer(text):
        if match["value"]:
            count += 1 + (match["bare"].count(".") if match["bare"] and match["member"] else 0)
            if count > MAX_VALUES:
                raise too_many_values(text.place(match.start("value")))


def parse_hocon(content: str, file: Path) -> Node:
    text = _Text(content)
    text.begin(file)
    if len(content) > MAX_VALUES:
        _check_count(text)
    try:
        with _LOCK:
            node: Node = _GRAMMAR.parse_string(text, parse_all=True)[0]
    except pp.ParseBaseException as error:
        raise text.place(error.loc).error(text.unexpected(error.loc)) from None
    return node
