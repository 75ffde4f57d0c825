"""Targets that send a running service damaged messages. It may refuse one, but never with `internal`."""

import asyncio
import json
import re
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from junk import damaged
from served import CLIENT, DESK, FRONT, PEER, Served

from neuro_net import jsonish
from neuro_net.config.documents import read_document
from neuro_net.errors import Code, TurnError
from neuro_net.events import Error, Final, Turn
from neuro_net.transports.grpc.codec import decode_event, encode_event
from neuro_net.transports.nats import wire
from neuro_net.transports.nats.subjects import OPEN, Route
from neuro_net.v1 import agents_pb2 as pb

_FOLDER = Path(__file__).parent / "samples"
SAMPLES = read_document(_FOLDER / "protocols.hocon", _FOLDER).data
_OUR_FAULT = re.compile(r'"code": ?("internal"|-32603|0\b)|\[internal ')
_GAP = b"||"
"""Between the parts of an input."""

_served = {}


def serving(target, data, folder):
    served = _served[folder] = _served.get(folder) or Served(folder)
    served.run(asyncio.wait_for(target(data, served), 8))
    served.run(served.service.expire_sessions(0))  # Or each input would meet a longer history than the last.


def stop_serving():
    while _served:
        _served.popitem()[1].close()


async def _post(served, path, body, headers=None):
    response = await served.http.post(path, content=json.dumps(body), headers=headers)
    assert response.status_code < 500, (body, response.text)
    assert not _OUR_FAULT.search(response.text), (body, response.text)


async def agui(data, served):
    await _post(served, "/v1/agents/desk/ag-ui", damaged(SAMPLES["agui"], data))


async def a2a(data, served):
    body = damaged(SAMPLES["a2a"], data)
    is_old = isinstance(body, dict) and "/" in str(body.get("method"))
    await _post(served, "/v1/agents/desk/a2a", body, {"a2a-version": "0.3" if is_old else "1.0"})


async def mcp(data, served):
    body = damaged(SAMPLES["mcp"], data)
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    if "2026-07-28" in json.dumps(body):
        headers |= {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "desk"}
    await _post(served, "/mcp", body, headers | {"mcp-session-id": "s"})


def _json_at(value, key, default=None):
    return value.get(key, default) if isinstance(value, dict) else value


async def nats_requests(data, served):
    """A peer or a client sends a damaged cover, properly signed, and any bytes as the request."""
    edits, _, request = data.partition(_GAP)
    said = damaged(SAMPLES["nats_requests"], edits)
    if handover := _json_at(said, "handover"):
        request = json.dumps(handover).encode() + b"\n" + request
    if isinstance(cover := _json_at(said, "cover"), dict):
        cover = {"key": served.trust.public_key, "digest": wire.digest(request)} | cover
    text = json.dumps(cover).encode()
    sender = FRONT if handover or b"Offer" in text else CLIENT
    replies = []
    with closing(served.link.dial(sender, DESK)) as line, suppress(TurnError):
        challenge = (await line.receive(100))[1:]
        await line.send(
            served.trust.sign(wire.statement(sender, DESK, challenge, text)).encode() + b"\n" + text
        )
        await line.send(request)
        while True:
            replies.append(await line.receive(2**25))
    assert replies, said
    is_turn = (
        _json_at(cover, "identity") if sender is FRONT else _json_at(cover, "method") in ("Chat", "Rejoin")
    )
    if replies[-1][:1] == wire.REFUSAL or is_turn:
        last = decode_event(pb.ChatEvent.FromString(replies[-1][1:]))
        assert isinstance(last, Final) or last.code is not Code.INTERNAL, (said, last)


async def nats_replies(data, served):
    """A peer damages its offer and its handback, and sends any bytes as events."""
    edits, *events = data.split(_GAP)
    said = damaged(SAMPLES["nats_replies"], edits)
    offer, handback = (json.dumps(_json_at(said, key)).encode() for key in ("offer", "handback"))

    async def answer(line):
        with closing(line), suppress(TurnError):
            await line.send(wire.REPLY + b"challenge")
            await line.receive(2**20)
            is_chat = await line.receive(2**20)
            for reply in [wire.HANDBACK + handback, *events] if is_chat else [wire.REPLY + offer]:
                await line.send(reply)

    async def on_knock(message):
        tasks.create_task(answer(served.link.pick_up(Route.read(message.reply))))

    served.on_knock = on_knock
    served.peers._inquiries.clear()
    async with asyncio.TaskGroup() as tasks:
        heard = [each async for each in served.service.stream(Turn("front", "go", trace=True))]
    assert isinstance(heard[-1], Final | Error)
    assert data != _REPLIES[0] or heard[-1].variables == {"a": 1}, "the sound seed does not reach the peer"
    assert getattr(heard[-1], "code", None) is not Code.INTERNAL, (said, heard[-1])
    for event in heard:
        encode_event(event)
        jsonish.dumps(event.to_json())


async def nats_frames(data, served):
    """Any bytes as a subject, an announcement and the frames of a call."""
    subject, news, *frames = (*data.split(_GAP), b"")
    text = subject.decode(errors="replace")
    assert str(Route.read(text) or text) == text
    await served.link.nats.publish("neuro_net_roll.news", news)
    served.peers._roll._forget_absent()
    there = Route(DESK, FRONT, OPEN, "1")
    back = str(there.back("elsewhere"))
    await served.link.nats.publish(str(there), b"", back)
    (line,) = served.link.lines.values()
    for frame in frames:
        await served.link.nats.publish(line.here, frame, back)
        await asyncio.sleep(0)
    line.unheard()
    for task in list(served.answering.tasks):
        with suppress(asyncio.CancelledError):
            await task


def _edits(name):
    return [bytes([sample]) for sample in range(len(SAMPLES[name]))] + [bytes([0, 7, 3, 9, 0, 40])]


def _replies(*events):
    return _GAP.join([b"\0", *(wire.REPLY + pb.ChatEvent(**each).SerializeToString() for each in events)])


_TURN = pb.ChatRequest(text="Hi", sly_data_json='{"a": 1}', session_id="s", trace=True)
_REQUESTS = [
    *(_TURN, pb.ListRequest(), _TURN, pb.StartRequest(turn=_TURN, timeout=5)),
    *(pb.RejoinRequest(request_id="r", cursor=1), pb.ListSessionsRequest(after="a", limit=5)),
    *(pb.GetSessionRequest(id="s"), pb.DeleteSessionRequest(id="s"), pb.DescribeRequest()),
]
_USAGE = {"model_calls": 1, "cost": 0.5, "models": {"m": {"total_tokens": 2}}}
_REPLIES = [
    _replies(
        {"origin": ["a"], "instances": [1], "progress": {"text": "a", "structure_json": "{}"}},
        {"message": {"role": "model", "text": "a", "usage": _USAGE, "seconds": 1}},
        {"tool_call": {"id": "c", "tool": "t", "args_json": '{"a": 1}'}},
        {"middleware": {"name": "n", "hook": "h", "effect": "passed", "changed": ["a"]}},
        {"final": {"text": "a", "structure_json": "{}", "sly_data_json": "{}", "usage": _USAGE}},
    ),
    _replies({"final": {"approvals": [{"id": "a", "tool": "t", "args_json": "{}", "origin": ["a"]}]}}),
    _replies({"error": {"code": "blocked", "message": "no", "error_id": "e", "retry_after": 1}}),
    b"\0" + _GAP + wire.refusal(TurnError(Code.NOT_FOUND, "no")),
]
_FRAMES = [
    str(Route(PEER, CLIENT, OPEN, "1")).encode(),
    b'{"id": "a", "metadata": {"networks": "shop.a shop.%41"}}',
    b"\2" + bytes(16) + b'00\n{"method": "Offer"}',
    b"\3" + (39).to_bytes(8) + bytes(8),
]

_SEEDS = {
    agui: _edits("agui"),
    a2a: _edits("a2a"),
    mcp: _edits("mcp"),
    nats_requests: [bytes([at]) + _GAP + each.SerializeToString() for at, each in enumerate(_REQUESTS)],
    nats_replies: _REPLIES,
    nats_frames: [_GAP.join(_FRAMES)],
}
SERVED_TARGETS = {target.__name__: (partial(serving, target), seeds) for target, seeds in _SEEDS.items()}
