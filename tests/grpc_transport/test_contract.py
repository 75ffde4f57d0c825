import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuro_net.descriptions import NetworkInfo, NodeInfo, Session, SessionInfo, SessionPage
from neuro_net.errors import Code
from neuro_net.events import Approval, Attachment, Decision, Error, Event, Token, Turn, Usage
from neuro_net.transports.grpc.codec import decode, decode_event, encode, encode_event
from neuro_net.transports.grpc.status import STATUSES
from neuro_net.v1 import agents_pb2 as pb

ROOT = Path(__file__).parents[2]

texts = st.text(max_size=5)
numbers = st.floats(allow_nan=False, allow_infinity=False)
counts = st.integers(0, 2**31)
names = st.lists(texts, max_size=2).map(tuple)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**80), 2**80) | numbers | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
objects = st.dictionaries(texts, values, max_size=2)
shares = st.dictionaries(st.just("é"), st.builds(Usage, counts))
usages = st.builds(Usage, counts, counts, counts, counts, numbers, shares, shares)

BY_TYPE = {
    str: texts,
    str | None: st.none() | texts,
    int | None: st.none() | st.integers(1, 2**62),
    float: numbers,
    float | None: st.none() | numbers,
    tuple[str, ...]: names,
    tuple[int, ...]: st.lists(counts, max_size=2).map(tuple),
    Usage: usages,
    Usage | None: st.none() | usages,
}


def filled(cls, **fixed):
    """Vary every field, so that one which the contract lacks is noticed."""
    json = {
        Turn.__annotations__["sly_data"]: objects,
        Turn.__annotations__["chat_context"]: st.none() | objects,
    }
    known = BY_TYPE | json
    varied = {
        f.name: known[f.type] if f.type in known else st.from_type(f.type)
        for f in fields(cls)
        if f.name not in fixed
    }
    return st.builds(cls, **varied | fixed)


def over_the_wire(message):
    return type(message).FromString(message.SerializeToString())


def several(strategy):
    return st.lists(strategy, max_size=2).map(tuple)


BY_TYPE[tuple[Approval, ...]] = several(filled(Approval, instances=st.just(()), cursor=st.none()))
quick = settings(derandomize=True, max_examples=25, deadline=None, database=None)


@pytest.mark.parametrize("cls", get_args(Event))
@quick
@given(data=st.data())
def test_every_event_crosses_unchanged(cls, data):
    event = data.draw(filled(cls))
    arrived = decode_event(over_the_wire(encode_event(event)))
    assert arrived == event


@pytest.mark.parametrize(
    ("strategy", "kind"),
    [
        (
            filled(
                Turn,
                timeout=st.none(),
                decisions=several(filled(Decision)),
                attachments=several(filled(Attachment)),
            ),
            pb.ChatRequest,
        ),
        (filled(Session, messages=several(objects)), pb.Session),
        (filled(SessionPage, sessions=several(filled(SessionInfo))), pb.SessionPage),
        (filled(NetworkInfo), pb.NetworkInfo),
        (filled(NodeInfo), pb.NodeInfo),
    ],
)
@quick
@given(data=st.data())
def test_requests_and_descriptions_cross_unchanged(strategy, kind, data):
    value = data.draw(strategy)
    assert decode(over_the_wire(encode(value, kind))) == value


def test_a_bare_request_has_the_defaults_of_a_turn():
    assert decode(pb.ChatRequest(network="a", text="b")) == Turn("a", "b")


def test_half_a_surrogate_pair_does_not_fail_an_event():
    assert decode_event(encode_event(Token(text="a\ud83db"))) == Token(text="a?b")


def test_what_only_a_newer_server_knows_is_tolerated():
    assert decode_event(pb.ChatEvent(origin=["desk"])) is None
    event = decode_event(pb.ChatEvent(error=pb.Error(code="brand_new", message="m", error_id="1")))
    assert event == Error(code=Code.INTERNAL, message="m", error_id="1")


def test_the_manual_gives_every_code_its_status():
    rows = (ROOT / "docs/grpc.md").read_text(encoding="utf-8").splitlines()
    for code in Code:
        assert any(f"`{code}`" in row and f"`{STATUSES[code].name}`" in row for row in rows), code


def test_the_stubs_match_the_contract(tmp_path):
    outputs = [f"--{kind}_out={tmp_path}" for kind in ("python", "pyi", "grpc_python")]
    command = [sys.executable, "-m", "grpc_tools.protoc", "-Iprotos", *outputs, "neuro_net/v1/agents.proto"]
    subprocess.run(command, cwd=ROOT, check=True)
    made = {path.name: path.read_text() for path in (tmp_path / "neuro_net/v1").iterdir()}
    kept = {path.name: path.read_text() for path in (ROOT / "neuro_net/v1").glob("*_pb2*")}
    assert made == kept, "regenerate the stubs, as docs/grpc.md shows"
