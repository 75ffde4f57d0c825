import random

import jsonschema_rs
import pytest

from neuro_net.config.checker import Checker
from neuro_net.config.notation import parse_type, read_type
from neuro_net.config.source import Source

PLAIN = [
    ("str", "a", 1),
    ("int", 1, 1.5),
    ("float", 1.5, "a"),
    ("bool", True, 1),
    ("enum[a, 'b c']", "b c", "b"),
]


def made_up(chance, depth):
    """A type, a value of it, and a value that is not."""
    if not depth:
        return chance.choice(PLAIN)
    text, good, bad = made_up(chance, depth - 1)
    return chance.choice(
        [
            (f"list[{text}]", [good, good], [good, bad]),
            (f"dict[str, {text}]", {"k": good}, {"k": bad}),
            (f"Optional[{text}]", chance.choice([good, None]), bad),
            (f" {text} | None".strip(), chance.choice([good, None]), bad),
        ]
    )


def test_a_type_admits_its_values_and_no_others():
    chance = random.Random(5)
    for _ in range(500):
        text, good, bad = made_up(chance, chance.randint(0, 4))
        fits = jsonschema_rs.validator_for(parse_type(text)).is_valid
        assert (fits(good), fits(bad)) == (True, False), text


def test_any_text_gives_a_schema_or_a_problem():
    chance = random.Random(6)
    words = [
        "str",
        "int",
        "list",
        "dict",
        "enum",
        "Literal",
        "None",
        "[",
        "]",
        ",",
        "|",
        "?",
        "'a'",
        " 1 ",
        "(",
        "\0",
        "-",
    ]
    for _ in range(3000):
        checker = Checker()
        schema = read_type("".join(chance.choices(words, k=chance.randint(0, 7))), Source(), checker)
        assert checker.errors or jsonschema_rs.meta.is_valid(schema)


@pytest.mark.parametrize(
    ("written", "good", "bad"),
    [
        ({"town": "str", "at": {"x": "int"}}, {"town": "a", "at": {"x": 1}}, {"town": "a", "at": {}}),
        ({"type": "list[object]", "fields": {"n": "int"}}, [{"n": 1}], [{"n": "a"}]),
        ({"type": "list", "items": {"type": "int"}}, [1], ["a"]),
        ({"type": "list[str]", "enum": ["a"], "optional": True}, None, ["b"]),
        ({"type": "enum", "values": [1, 2], "description": "d"}, 2, 3),
        (["a", "b"], "a", "c"),
    ],
)
def test_the_longer_forms(written, good, bad):
    checker = Checker()
    fits = jsonschema_rs.validator_for(read_type(written, Source(), checker)).is_valid
    assert (checker.problems, fits(good), fits(bad)) == ((), True, False)


@pytest.mark.parametrize(
    "text", ["list[" * 1000 + "int" + "]" * 1000, "int|" * 900 + "x", "-" * 3000 + "1", "enum[a, 1]"]
)
def test_odd_types_are_refused(text):
    with pytest.raises(ValueError, match=r"type|enum"):
        parse_type(text)


@pytest.mark.parametrize("choice", [r"'\ud800'", "0x" + "f" * 3900], ids=["surrogate", "huge"])
def test_a_choice_must_fit_in_json(choice):
    with pytest.raises(ValueError, match="cannot hold"):
        parse_type(f"enum[{choice}]")


def test_one_field_does_not_change_the_meaning_of_a_type():
    assert read_type({"type": "list", "enum": ["a"]}, Source(), Checker())["items"]["enum"] == ["a"]
    assert parse_type("list") == {"type": "array", "items": {}}
