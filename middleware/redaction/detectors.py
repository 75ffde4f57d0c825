"""What each built-in type of personal data looks like, as typed and as escaped in JSON.

LangChain's own detectors take quadratic time on a long word, know no phones and cannot stream.
Every repeat here is bounded, so a scan is linear.
"""

import ipaddress
from collections.abc import Callable
from dataclasses import dataclass

import regex

Match = regex.Match[str]


@dataclass(frozen=True, slots=True)
class Detector:
    clue: str
    """Is found in every match of the pattern. It is far cheaper to look for, and most tokens lack it."""
    pattern: str
    """It may begin at a rare character, which is quick to find, and look behind for the group `start`."""
    tail: str
    """Matches any end of a text in which a match could still appear, vanish or change. It may be empty."""
    end: Callable[[Match], int | None] = lambda match: match.end()
    """Where the value ends, or None if on a closer look it is none."""
    rest: str | None = None
    """Takes what is left of a value that outran the pattern, which then sets the group `more`."""


_HEX = "[0-9a-fA-F]"
_ESCAPE = r"\\{1,2}u"
# The `n` of `\n` and the digits of `\u003c` belong to their escapes, and not to the next word.
_OUTSIDE_ESCAPE = rf"(?!(?<=\\)(?:[nrt]|u{_HEX}{{4}}))(?<!\\u{_HEX}{{0,3}})"
_WORD_START = rf"(?:(?<![\dA-Za-z])|(?<=\\[nrt]|\\u{_HEX}{{4}}|%20))"

# Scripts without spaces touch an address on both sides, so a part of one is either in them or not.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_EASTERN = rf"(?:{_ESCAPE}(?i:0e|30(?![0-3])|[4-9a-c]{_HEX}){_HEX}{{2}}|[{_UNSPACED}])"
_LETTER = rf"{_ESCAPE}(?i:00[c-f]|0[1-9a-d]{_HEX}|1e{_HEX}){_HEX}|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_LOCAL = rf"(?:{_LETTER}|[\d_])(?:{_ESCAPE}002[7bB]|{_LETTER}|[\d_.%+'\u2019\-]){{0,127}}|{_EASTERN}{{1,64}}"
_AT = r"(?:[@\uff20]|%40|\\u0040)"
_EMAIL = Detector(
    r"[@\uff20%\\]",
    rf"{_AT}(?<=(?P<start>{_OUTSIDE_ESCAPE}(?:{_LOCAL}))\\{{0,2}}{_AT})(?![1-4]x\.(?:png|jpe?g|webp|gif|svg))"
    rf"(?:(?:{_LETTER}|{_EASTERN}|[\d\-]){{1,63}}+\.(?<!{_EASTERN}(?<=\.[a-z]{{2,}}{_EASTERN}+)\.)){{1,8}}"
    rf"(?:xn--[a-z\d\-]{{1,59}}|(?:{_LETTER}){{2,24}}|{_EASTERN}{{2,3}})",
    rf"[\w{_UNSPACED}.%+'\u2019\-@\uff20\\]{{0,5000}}",
)

_SPACE = rf"(?:[ \u00a0\u2009\u202f\u3000]|{_ESCAPE}(?i:00a0|2009|202f))"
_DASH = rf"(?:[\-\u2010-\u2015\u2212\uff0d]|{_ESCAPE}201[0-5])"
_SEPARATOR = rf"(?:{_SPACE}?{_DASH}{_SPACE}?|{_SPACE}{{1,2}}|\.)"
_PLUS = r"(?:[+\uff0b]|\\u002[bB])"
_NUMBER_START = rf"{_WORD_START}(?<!\d\.)"
_NUMBER_END = r"(?![\dA-Za-wyz])"  # An `x` starts an extension.
_NUMBER_TAIL = (
    rf"(?:(?:[\d(]|{_PLUS})(?:{_SPACE}|{_DASH}|{_PLUS}|[\d()./:]){{0,100}})?"
    rf"(?:\\{{1,2}}(?:u{_HEX}{{0,3}})?)?"
)

_NEXT_DIGIT = rf"(?:\)?(?:{_SEPARATOR}|{_SPACE}?/{_SPACE}?)?\(?\d)"
_OPENING = rf"(?:\((?={_PLUS}?\d{{1,5}}\)))?"
_NOT_DATE = r"(?!(?:\d\d?[./\-]\d\d?[./\-](?:19|20)\d\d|(?:19|20)\d\d[./\-]\d\d?[./\-]\d\d?)(?!\d))"
_NOT_DECIMAL = r"(?!\d{1,15}\.\d{1,8}(?!\.?\d))"
_PHONE_WORD = (
    r"(?i:phones?|\btel|tel[eé]fono?|mobile?|\bcell|fax|\bcall(?:ed)?|\btext|sms|whatsapp|\breach|电话|手机|電話)"
    r"(?i:[\W_]{0,2}(?:me|us|him|her|them|back|at|on|is|number|num|no|nr)){0,4}[\W_]{0,8}"
)
_PHONE_FORMS = (
    rf"{_OPENING}{_PLUS}(?:1{_NEXT_DIGIT}{{10}}|{_NOT_DATE}{_NOT_DECIMAL}[1-9]{_NEXT_DIGIT}{{7,14}})",
    rf"(?<!\d-)(?:1{_SEPARATOR})?\d{{3}}{_SEPARATOR}\d{{3}}{_SEPARATOR}\d{{4}}(?![.\-]\d)",
    rf"(?:1{_SEPARATOR}?)?\(\d{{2,4}}\){_SEPARATOR}?\d{{3,5}}{_SEPARATOR}?\d{{4}}",
    # After a trunk or exit prefix. Unbroken digits are more likely an order number.
    rf"(?<!\w-|\d[:/]|#){_NOT_DATE}{_NOT_DECIMAL}(?!\d{{9}}){_OPENING}0"
    rf"(?:0[1-9]{_NEXT_DIGIT}{{8,14}}|[1-9]{_NEXT_DIGIT}{{8,10}})(?![\-:]\d)",
    rf"\d(?<={_PHONE_WORD}{_NOT_DATE}{_NOT_DECIMAL}\d){_NEXT_DIGIT}{{6,14}}",
)
# The lookaheads before the forms only turn other text away quickly.
_PHONE = Detector(
    r"\d(?:\D*+\d){6}",
    rf"(?=[\d(+\uff0b\\]){_NUMBER_START}(?![^\\]{{0,6}}?[A-Za-z,:])(?:{'|'.join(_PHONE_FORMS)}){_NUMBER_END}",
    _NUMBER_TAIL,
)

_DIGIT_GROUPS = regex.compile(rf"\\u{_HEX}{{4}}|(\d+)")
# The issuers' ranges, with their lengths. They keep out most of the other numbers that pass Luhn's check.
_ISSUED = regex.compile(r"3[47].{13}|3[0689].{12}|(?:2[2-7]|3[05689]|[4-6].|8[12]).{14}|(?:35|[46].).{17}")
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")


def digits_of(text: str) -> str:
    digits = "".join(_DIGIT_GROUPS.findall(text))
    return digits if digits.isascii() else "".join(str(int(each)) for each in digits)


def _passes_luhn(digits: str) -> bool:
    raw = digits.encode()
    return (sum(raw[::-2]) + sum(raw[-2::-2].translate(_DOUBLED)) - ord("0") * len(raw)) % 10 == 0


def _card_end(match: Match) -> int | None:
    """An expiry date or a security code may follow, so the number can end with any group."""
    digits = ""
    for group, end in zip(match.captures("group"), match.ends("group"), strict=True):
        digits += group if group.isascii() else digits_of(group)
        if len(digits) >= 14 and _ISSUED.fullmatch(digits) and _passes_luhn(digits):
            return end
    return None


_CARD = Detector(
    r"\d{4}",
    rf"(?=\d{{4}}){_NUMBER_START}(?=\d(?:{_SEPARATOR}?\d){{13}})(?P<group>\d{{4,19}}+)"
    rf"(?:{_SEPARATOR}(?P<group>\d{{2,12}}+)){{0,4}}{_NUMBER_END}",
    _NUMBER_TAIL,
    _card_end,
)

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_IPV4 = Detector(
    r"\.[0-9]",
    rf"\.(?=[0-9])(?<={_NUMBER_START}(?<!(?i:version|firmware|build|release)\W{{1,4}}|==)(?P<start>{_OCTET})\.)"
    rf"{_OCTET}\.{_OCTET}\.{_OCTET}(?![\dA-Za-z]|\.\d)",
    r"(?:[0-9][0-9.]{0,17})?",
)


def _ipv6_end(match: Match) -> int | None:
    value = match["start"] + match[0].rstrip(".")
    value = value if value.endswith("::") else value.removesuffix(":")
    # `a::b` and `[1::2]` are valid addresses too, but far more often code.
    if len(match["start"]) < 4 and value.count(":") < 3:
        return None
    for address in (value, value.rpartition(":")[0]):  # Logs append the port.
        try:
            ipaddress.IPv6Address(address)
        except ValueError:
            continue
        return match.start("start") + len(address) if any(map(str.isdigit, address)) else None
    return None


_IPV6 = Detector(
    ":",
    rf":(?={_HEX}{{0,4}}:)(?<={_WORD_START}(?<!(?<!\w){_HEX}{{0,4}}:)(?P<start>{_HEX}{{0,4}}):)"
    r"(?=[0-9a-fA-F:]{0,30}::|(?<=:(?=:))|(?:[0-9a-fA-F]{1,4}:){6})[0-9a-fA-F:.]{2,48}(?![0-9A-Za-z])",
    r"[0-9a-fA-F:.]{0,56}",
    _ipv6_end,
)

_NEVER_IN_URL = r"\s<>\"`{}|^\u2018-\u201f\u3000-\u303f\uff00-\uff65"
_PLAIN = rf"(?:[^{_NEVER_IN_URL}\\()\[\]]|\\(?=\\{{0,2}}/|\\?u(?!003[cCeE]|002[02]){_HEX}{{4}}))"
# A bracket is part of a URL only when its partner is.
_BRACKET = "|".join(
    rf"\{left}(?={_PLAIN}{{0,200}}\{right})|\{right}(?<=\{left}(?:(?!/|(?i:www)\.){_PLAIN}){{0,200}}\{right})"
    for left, right in ("()", "[]")
)
_HOST = r"(?:[A-Za-z0-9\-]{1,63}\.){1,8}"
_ENDINGS = (
    "com|org|net|edu|gov|info|biz|io|co|ai|app|dev|me|ly|be|gl|tv|eu|uk|us|de|fr|es|it|nl|ch|ca|au|in|jp|br"
)
_IN_URL = rf"(?:{_PLAIN}|{_BRACKET})"


def _url_end(match: Match) -> int | None:
    """Punctuation after a URL belongs to the sentence."""
    length = len(match["path"] if match["more"] is not None else match["path"].rstrip(".,;:!?'*"))
    return match.start("path") + length if length else None


_URL = Detector(
    "[.:]",
    rf"(?::(?<=(?P<start>(?i:https?|s?ftps?|wss?)):)(?:\\{{0,3}}/){{2}}"
    rf"|\.(?<={_WORD_START}(?P<start>(?i:www))\.)"
    rf"|\.(?=(?:{_ENDINGS})\\?/)(?<=(?<![@.\-]){_WORD_START}(?P<start>{_OUTSIDE_ESCAPE}{_HOST})))"
    rf"(?P<path>{_IN_URL}{{1,4096}}+)(?P<more>(?={_IN_URL}))?",
    rf"(?:[A-Za-z0-9\-][^{_NEVER_IN_URL}]{{0,5000}})?",
    _url_end,
    rf"[^{_NEVER_IN_URL}]*+",
)

DETECTORS = {"url": [_URL], "email": [_EMAIL], "ip": [_IPV6, _IPV4], "card": [_CARD], "phone": [_PHONE]}
