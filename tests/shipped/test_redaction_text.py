"""What is found in a text, whole and in pieces."""

import json
import random

import pytest

from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.middleware import RedactionMiddleware

ALL = ["email", "phone", "card", "ip", "url"]
VALUES = {
    "EMAIL": [
        "kim@example.org",
        "Kim.O'Brien+tag@mail.example.co.uk",
        "josé@müller.de",
        "иван@пример.рф",
        "用户@例子.广告",
        "kim@xn--e1afmkfd.xn--p1ai",
        "kim%40example.org",
        "kim\\@example.org",
        "4155552671@sms.example.com",
    ],
    "PHONE": [
        "+44 20 7946 0958",
        "+44 (0)20 7946 0958",
        "+442079460958",
        "(+49) 30 1234567",
        "+33\u00a06\u00a012\u00a034\u00a056\u00a078",
        "+91-98765-43210",
        "+1 (415) 555-2671",
        "(415) 555-2671",
        "415.555.2671",
        "415\u2011555\u20112671",
        "1-800-555-0199",
        "020 7946 0958",
        "06 12 34 56 78",
        "030/12345678",
        "0049 30 1234567",
        "(11) 91234-5678",
    ],
    "CARD": [
        "4111111111111111",
        "4111 1111 1111 1111",
        "5555-5555-5555-4444",
        "5555 - 5555 - 5555 - 4444",
        "3782 822463 10005",
        "2223 0031 2200 3222",
        "6205 5000 0000 0000 004",
    ],
    "IP": ["192.0.2.44", "2001:db8::8a2e:370:7334", "2001:db8:0:0:0:0:2:1", "fe80::1", "::ffff:192.0.2.1"],
    "URL": [
        "https://example.org/a_(b)?to=kim@example.org&n=1#top",
        "HTTP://192.0.2.1:8080",
        "www.example.org",
        "example.com/u/kim",
        "https://例子.广告/页",
    ],
}
HARMLESS = [
    "2024-01-15 10:30:00",
    "2024-01-15T10:30:00.123+02:00",
    "01.02.2024 10:30 and 05/06/2024 12",
    "call me on 2024-01-15",
    "$1,234,567.89 or 1 234 567,89 € or +1234567.89 or 0.4111111111111111",
    "at +12.345678, -0.12345678901",
    "v1.2.3.4, version 10.0.1.2, 1.2.3, 1.2.3.4.5, 10.0.19045.3803, numpy==1.2.3.4, left-pad@1.3.0",
    "order 1234567890, #0012345678, 112-1234567-1234567, ORD-0123-456-789, 4111111111111112",
    "call about order 12345678",
    "ISBN 978-3-16-148410-0, EAN 4006381333931, ZIP 02134-1234, 1700000000004",
    "2021 2022 2023 2024",
    "550e8400-e29b-41d4-a716-446655440000",
    "x[1::2], std::vector, dead::beef, 12:30:45, 00:1a:2b:3c:4d:5e",
    "@kim, logo@2x.png, and/or, src/main.py, 3.5/5",
]
PATTERNS = [
    {"name": "staff", "pattern": r"(?i)\bEMP-\d{3,6}\b"},
    {"name": "pin", "pattern": r"(?<=PIN )\d+(?!x)"},
    {"name": "block", "pattern": r"(?s)<<.*?>>"},
    {"name": "loud", "pattern": r"[A-Z]{8,}(?:-[a-z]+)?"},
]


def redaction(types=ALL, **args):
    args = {"key": "a" * 16, **args}
    return RedactionMiddleware(types, activation_capsule=None, caller=Caller(), chat_history=[], **args)


def through(middleware, *pieces):
    stream = middleware.output_filter()
    return "".join(map(stream.feed, pieces)) + stream.flush()


@pytest.mark.parametrize(("label", "value"), [(label, each) for label in VALUES for each in VALUES[label]])
def test_a_value_goes_and_its_surroundings_stay(label, value):
    for form in ("{}", "It is {}.", "({}), or", "'{}'", "a\n{}\nb", "**{}**", "<{}>", "id,{}, 7"):
        text, expected = form.format(value), form.format(f"[REDACTED_{label}]")
        assert through(redaction(), text) == expected
        assert through(redaction(), *text) == expected
        assert through(redaction(), *json.dumps(text)) == json.dumps(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("请联系kim@example.com谢谢.再见", "请联系[REDACTED_EMAIL]谢谢.再见"),
        (r"\u003ckim\u0040example.org\u003e", r"\u003c[REDACTED_EMAIL]\u003e"),
        (r'"https:\/\/example.org\/a"', '"[REDACTED_URL]"'),
        ("call me at 4155552671", "call me at [REDACTED_PHONE]"),
        ('{"phone_number": "9876543210"}', '{"phone_number": "[REDACTED_PHONE]"}'),
        ("+1 415 555 2671 415 555 2672", "[REDACTED_PHONE] [REDACTED_PHONE]"),
        ("\uff14" + "\uff11" * 15, "[REDACTED_CARD]"),
        ("415-555-2671x12", "[REDACTED_PHONE]x12"),
        ("1234 4111 1111 1111 1111 12/29 123", "1234 [REDACTED_CARD] 12/29 123"),
        ("4111 1111 1111 1111 5555 5555 5555 4444", "[REDACTED_CARD] [REDACTED_CARD]"),
        ("192.0.2.1:80 [2001:db8::1]:80", "[REDACTED_IP]:80 [[REDACTED_IP]]:80"),
        ("[home](https://example.org/kim)", "[home]([REDACTED_URL])"),
    ],
)
def test_context(text, expected):
    assert through(redaction(), text) == through(redaction(), *text) == expected


@pytest.mark.parametrize("text", HARMLESS)
def test_other_numbers_and_names_stay(text):
    assert through(redaction(), text) == text


def test_only_the_listed_types_go():
    text = "kim@example.org 4111 1111 1111 1111"
    assert through(redaction(["credit_card"]), text) == "kim@example.org [REDACTED_CARD]"


def test_named_patterns():
    text = "emp-1234 EMP-1234567 PIN 9876 <<a\nb>> c"
    expected = "[REDACTED_STAFF] EMP-1234567 PIN [REDACTED_PIN] [REDACTED_BLOCK] c"
    assert through(redaction(PATTERNS), *text) == expected


def test_mask():
    text = "kim@example.org, 4111 1111 1111 1234, 5555 5555 5555 4444, +44 20 7946 0958, 192.0.2.1"
    expected = "k****@****.org, 4111 1111 1111 1234, ****4444, ****0958, ****"
    assert through(redaction(strategy="mask"), text) == expected


def test_a_hash_depends_on_the_value_and_the_key():
    def hashed(text, key="a" * 16):
        return through(redaction(strategy="hash", key=key), text)

    assert hashed("Kim@example.org") == hashed("kim@example.org") != hashed("kit@example.org")
    assert hashed("4111 1111 1111 1111") == hashed("4111-1111-1111-1111")
    assert hashed("kim@example.org") != hashed("kim@example.org", key="b" * 16)


@pytest.mark.parametrize("args", [{}, {"strategy": "mask"}, {"strategy": "hash"}, {"reversible": True}])
def test_redacted_text_stays_as_it_is(args):
    middleware = redaction([*ALL, *PATTERNS], **args)
    once = through(middleware, " and ".join(each for values in VALUES.values() for each in values))
    assert through(middleware, once) == through(middleware, *once) == once


@pytest.mark.parametrize(
    ("types", "text", "sent"),
    [
        (ALL, "Write to kim@exa", "Write to "),
        (ALL, "It costs 12 euros, ", "It costs 12 euros, "),
        (ALL, "Pay with 4111 1111 ", "Pay with "),
        (["card"], "No word is held", "No word is held"),
        (PATTERNS[:1], "Ask EMP-12", "Ask "),
        (PATTERNS[2:3], "<<a>> and on", "[REDACTED_BLOCK] and on"),
    ],
)
def test_only_a_possible_start_is_held_back(types, text, sent):
    assert redaction(types).output_filter().feed(text) == sent


@pytest.mark.parametrize("filler", ["a", "a/", "%", ".", "(a)", "kim@example.org&", "http://"])
@pytest.mark.parametrize("length", [4090, 4096, 4097, 5001, 20_000])
def test_a_long_url_goes_whole(filler, length):
    text = f"See https://example.org/{filler * (length // len(filler))}secret or kim@example.org now"
    expected = "See [REDACTED_URL] or [REDACTED_EMAIL] now"
    for size in (7, 1000, len(text)):
        assert through(redaction(), *(text[at : at + size] for at in range(0, len(text), size))) == expected


@pytest.mark.parametrize("distance", [257, 520, 20_000])
def test_a_pattern_can_look_any_way_behind(distance):
    middleware = redaction([{"name": "pin", "pattern": r"(?<=SECRET[a ]*)\d{4}"}])
    words = ["SECRET", *[" a"] * (distance // 2), " 12", "34 ok"]
    assert through(middleware, *words).endswith(" a [REDACTED_PIN] ok")


def jumble(rng):
    glue = [
        *" \n.,:-/@+()[]\\x0179aé字",
        "\\n",
        "\\u00e9",
        "\\u00a0",
        "call ",
        "version ",
        "PIN ",
        "EMP-",
        "<<",
        ">>",
    ]
    glue += [
        "www.",
        "http://",
        "::",
        "[REDACTED_EMAIL]",
        "ABCDEFG",
        " - ",
        "a" * 140,
        "and so on " * 30,
        "%20",
    ]
    known = [*HARMLESS, *(each for values in VALUES.values() for each in values)]
    parts = []
    for _ in range(rng.randint(1, 25)):
        value = rng.choice(known)
        cut = rng.randrange(len(value))
        parts.append(rng.choice([value, value[:cut], value[cut:], json.dumps(value), *rng.sample(glue, 6)]))
    return "".join(parts)


@pytest.mark.parametrize("seed", range(8))
def test_no_split_changes_the_result(seed):
    rng = random.Random(seed)
    for _ in range(40):
        middleware = redaction(rng.sample([*ALL, *PATTERNS], rng.choice([1, 1, 2, 9])), strategy="hash")
        text = jumble(rng)
        cuts = sorted(rng.choices(range(len(text) + 1), k=rng.randint(1, 20)))
        pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert through(middleware, *text) == through(middleware, *pieces) == through(middleware, text), text


@pytest.mark.parametrize("unit", ["a", "a.", "a@", "1", "1 ", "4444 ", "1:", "http://", "[A", "\\", "字"])
def test_hostile_text_keeps_flowing_and_hides_nothing(unit):
    stream = redaction().output_filter()
    assert "".join(map(stream.feed, unit * (40_000 // len(unit))))
    assert (stream.feed(" or kim@example.org") + stream.flush()).endswith(" or [REDACTED_EMAIL]")


@pytest.mark.parametrize(
    ("pattern", "text", "reason"),
    [("(a|aa)+$", "a" * 80 + "!", "too slow"), ("<[^>]*>", "<" + "a" * 70_000, "65536")],
    ids=["slow", "long"],
)
def test_a_runaway_pattern_fails_the_turn(pattern, text, reason):
    with pytest.raises(TurnError, match=f"'wild'.*{reason}") as raised:
        through(redaction([{"name": "wild", "pattern": pattern}]), text)
    assert raised.value.code is Code.LIMIT_EXCEEDED
