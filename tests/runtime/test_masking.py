import json
from urllib.parse import quote

from hypothesis import given, settings
from hypothesis import strategies as st

from neuro_net.runtime.masking import MAX_TEXT, mask, strings_in

secrets = st.text(
    st.characters(exclude_characters="*…", exclude_categories=["Z", "Cc", "Cs"]), min_size=4, max_size=30
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(secrets, min_size=1, max_size=4),
    st.sampled_from([str, repr, json.dumps, quote]),
    st.integers(0, MAX_TEXT + 10),
)
def test_no_secret_survives_in_any_form_or_at_the_cut(hidden, form, padding):
    masked = mask(" " * padding + " ".join(map(form, hidden)), strings_in({"nested": [hidden]}))
    assert set(masked) <= set(" *…'\"")


def test_a_short_value_is_masked_only_as_a_word():
    assert mask("en: cannot open", ["en"]) == "***: cannot open"


def test_ids_are_masked_and_small_numbers_are_not():
    assert mask("pin 4821 failed 3 times", strings_in({"pin": 4821, "tries": 3})) == "pin *** failed 3 times"


def test_a_password_with_an_at_sign_is_masked_whole():
    assert mask("redis://:p@ss@db:6379/0", []) == "redis://:***@db:6379/0"
