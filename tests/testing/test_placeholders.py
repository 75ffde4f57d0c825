import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuro_net.testing.cases.placeholders import Placeholders, reveal
from neuro_net.testing.cases.recording import Exchange, read_recording, write_recording

quick = settings(derandomize=True, max_examples=300, deadline=None, database=None)
texts = st.text('abAB1 -_"\\\n\t|~⟦⟧éß%', max_size=12)


def knowing(sly_data):
    placeholders = Placeholders()
    placeholders.learn("sly_data", sly_data)
    return placeholders


@quick
@given(st.lists(texts, max_size=3), st.lists(texts, max_size=4), st.randoms(use_true_random=False))
def test_what_is_hidden_comes_back_whole(secrets, words, chance):
    pieces = [*words, *secrets, *(each.upper() for each in secrets), *map(json.dumps, secrets)]
    prompt, reply = ("".join(chance.sample(pieces, len(pieces))) + "\n" for _ in range(2))
    recording = knowing({"s": secrets})
    hidden, bindings = recording.hide_prompt(prompt)
    replayed = knowing({"s": secrets}).fit(hidden, prompt)
    assert replayed is not None
    assert reveal(hidden, replayed) == prompt
    assert reveal(recording.hide(reply, bindings), replayed) == reply
    assert knowing({"s": secrets}).fit(hidden, prompt + "more\n") is None


@pytest.mark.parametrize(
    "spell", [str, str.upper, json.dumps, repr, quote, lambda text: text.replace(" ", "-")]
)
def test_a_value_is_hidden_however_it_is_spelt(spell):
    value = 'Zoë "Quartz" Vexley'
    hidden, _ = knowing({"kim@example.com": {"name": value}}).hide_prompt(f"Dear {spell(value)},")
    assert not [word for word in ("zo", "quartz", "vexley", "kim") if word in hidden.lower()]


def test_values_that_overlap_are_both_hidden():
    hidden, _ = knowing({"a": "north-1234", "b": "1234-secret"}).hide_prompt("See north-1234-secret.")
    assert "secret" not in hidden


def test_another_private_value_in_its_place_does_not_fit():
    placeholders = knowing({"name": "Kimberly", "card": "41112222"})
    hidden, _ = placeholders.hide_prompt("Hello Kimberly.")
    assert placeholders.fit(hidden, "Hello 41112222.") is None


def test_a_value_that_a_parallel_tool_has_not_stored_yet_fits():
    hidden, _ = knowing({"city": "Oslo"}).hide_prompt("Rain in Oslo.")
    assert reveal("⟦sly_data.city⟧!", knowing({}).fit(hidden, "Rain in Oslo.")) == "Oslo!"


@quick
@given(st.lists(st.text(max_size=20), max_size=4))
def test_a_recording_keeps_any_text(tmp_path_factory, parts):
    path = tmp_path_factory.getbasetemp() / "any.recording.yaml"
    run = [Exchange(agent="a", prompt="\n".join(parts[:at]), reply=part) for at, part in enumerate(parts)]
    write_recording(path, [run])
    (read,) = read_recording(path)
    assert [(each.prompt, each.reply) for each in read] == [(each.prompt, each.reply) for each in run]


def test_today_s_date_fits_any_later_day():
    assert knowing({}).fit("Today is ⟦varies~1⟧.", "Today is 2099-01-31.")["varies~1"] == "2099-01-31"
    assert knowing({}).fit("Today is ⟦varies~1⟧.", "Today is Monday.") is None
