"""Each target takes any bytes, and raises only if a parser has failed to refuse them properly."""

import json
import re
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import yaml
from google.protobuf.message import DecodeError
from junk import damaged
from pydantic import TypeAdapter
from served_targets import SERVED_TARGETS

from neuro_net import jsonish
from neuro_net.config.access import read_access, unknown_names
from neuro_net.config.documents import read_document
from neuro_net.config.network import TOP_KEYS, load_network, parse_network
from neuro_net.config.nodes import NODE_KEYS
from neuro_net.config.notation import parse_type
from neuro_net.config.settings import Settings
from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, TurnError
from neuro_net.neuro_san.wire import messages
from neuro_net.neuro_san.wire.shapes import ChatRequest
from neuro_net.runtime.history import read_context, write_context
from neuro_net.runtime.templates import Templates
from neuro_net.service.catalog import Catalog
from neuro_net.service.checking import check_turn
from neuro_net.service.vetting import compile_untrusted
from neuro_net.transports.common import checked
from neuro_net.transports.grpc.codec import decode
from neuro_net.transports.openai import requests as openai
from neuro_net.transports.rest import shapes as rest
from neuro_net.v1 import agents_pb2 as pb

SAMPLES = Path(__file__).parent / "samples"
HOCON = [path.read_bytes() for path in sorted(SAMPLES.glob("network_*.hocon"))]
NETWORKS = [read_document(path, SAMPLES).data for path in sorted(SAMPLES.glob("network_*.hocon"))]
ACCESS = read_document(SAMPLES / "access.hocon", SAMPLES).data
REQUESTS = read_document(SAMPLES / "requests.hocon", SAMPLES).data
SPEC = parse_network("desk", NETWORKS[0]).spec
# The fuzzer must not have us read files outside its own folder.
_LEAVES_THE_FOLDER = re.compile(rb"(?i)include[^\n]*(?:[/\\]|\.\.)")


def _have_lines(problems):
    assert all(problem.file and problem.line for problem in problems), problems


def network_file(suffix, data, folder):
    if not _LEAVES_THE_FOLDER.search(data):
        path = folder / f"desk{suffix}"
        path.write_bytes(data)
        _have_lines(load_network("desk", path, folder).problems)


@cache
def _catalog(folder):
    (folder / "registries").mkdir()
    (folder / "registries" / "other.json").write_text('{"agents": [{"name": "a", "instructions": "Help."}]}')
    return Catalog.load(Settings(registry=str(folder / "registries")))


def reservation(data, folder):
    with suppress(ConfigError):
        compile_untrusted("desk", damaged(NETWORKS, data, (*TOP_KEYS, *NODE_KEYS)), (), _catalog(folder))


def access(data, folder):
    path = folder / "access.hocon"
    path.write_text(json.dumps(damaged([ACCESS], data), indent=1))
    try:
        spec, document = read_access(path, folder)
        _have_lines(list(unknown_names(spec, document.source, {"desk": SPEC})))
    except ConfigError as error:
        _have_lines(error.problems)


def notation(data, folder):
    try:
        schema = parse_type(data.decode(errors="replace"))
    except ValueError:
        return
    assert jsonish.loads(jsonish.dumps(schema)) == schema


def template(data, folder):
    caller = SimpleNamespace(tenant="t", tenant_info={"a": [1, "x", {"b": None}]}, subject="s", claims={})
    frame = SimpleNamespace(run=SimpleNamespace(caller=caller), network=SimpleNamespace(spec=SPEC))
    frame.variables, frame.outputs = SimpleNamespace(public={"count": 2}), {}
    try:
        templates = Templates(SPEC, {"a-b": {"type": "object"}})
        compiled = templates.compile(data.decode(errors="replace"), Source(folder, 1), "the text")
    except ConfigError as error:
        _have_lines(error.problems)
        return
    with suppress(TurnError):
        assert compiled is None or isinstance(compiled.text(frame), str)


def _accept(turn):
    check_turn(turn, 2**20)
    jsonish.dumps(write_context(read_context(turn.chat_context or {})))


def grpc(data, folder):
    with suppress(DecodeError, TurnError):
        _accept(decode(pb.ChatRequest.FromString(data)))


_BODIES = {
    "rest": (TypeAdapter(rest.TurnRequest), partial(rest.read_turn, "desk")),
    "openai": (TypeAdapter(openai.CompletionRequest), openai.read_turn),
    "neuro_san": (TypeAdapter(ChatRequest), lambda body: messages.read_turn(body, SPEC)),
}


def http(data, folder):
    for name, (shape, read_turn) in _BODIES.items():
        with suppress(TurnError):
            _accept(read_turn(checked(shape, damaged(REQUESTS[name], data), "the body")))


_EDITS = [bytes([sample, 7, 3, 9, 0, 40]) for sample in range(4)]
_TYPES = [b"dict[str, list[int | None]]?", b"optional[enum[a, 'b c']]", b"Literal[1, -2] | any"]
_TEMPLATES = [
    b"{{ date.today }} {{ variables.count * 2 | round(1) }} {% raw %}{{ tenant.id }}{% endraw %} {x}",
    b"{% for x in tenant.a[1:] if x %}{{ loop.index ~ x | replace('x', 'y') }}{% else %}-{% endfor %}",
    b"{% if a-b.output.c is defined %}{{ [1, -2] | join(',') }}{% elif subject.id > 'a' %}1{% endif %}",
]
_GRPC = [
    pb.ChatRequest(
        text="Hi",
        sly_data_json='{"a": [1]}',
        chat_context_json=json.dumps(REQUESTS["rest"][0]["chat_context"]),
        attachments=[{"mime_type": "image/png", "data": b"x"}],
    ),
    pb.ChatRequest(session_id="s", overlap="queue", decisions=[{"id": "1", "args_json": "{}"}]),
]

TARGETS = {
    "hocon": (partial(network_file, ".hocon"), HOCON),
    "json": (partial(network_file, ".json"), [json.dumps(each, indent=1).encode() for each in NETWORKS]),
    "yaml": (
        partial(network_file, ".yaml"),
        [b"a: &a {b: [1]}\nc:\n  <<: *a\n  d: |\n    x\n", *(yaml.safe_dump(n).encode() for n in NETWORKS)],
    ),
    "reservation": (reservation, _EDITS),
    "access": (access, _EDITS),
    "notation": (notation, _TYPES),
    "template": (template, _TEMPLATES),
    "grpc": (grpc, [each.SerializeToString() for each in _GRPC]),
    "http": (http, _EDITS),
    **SERVED_TARGETS,
}
"""Each target, with the inputs to begin from."""
