import asyncio
import json
import subprocess
from urllib.parse import quote

import aiohttp
import pytest
from rest_desk import AWKWARD, NETWORK, serving

from neuro_net.testing import Call, Reply
from neuro_net.transports.http import streaming

FILES = {
    "registries/main.hocon": NETWORK,
    "registries/team/run.hocon": NETWORK,
    "registries/bad.hocon": "tools = [\n  { name = a, description = A, instructions = A, tools = [lost] }\n]",
    "registries/manifest.hocon": '"main.hocon" = true\n"team/run.hocon" = true\n"bad.hocon" = true',
}


@pytest.fixture
async def desk(project, endpoint):
    async with serving(project, FILES) as desk:
        yield desk


@pytest.fixture
async def http(desk):
    async with aiohttp.ClientSession(desk.url) as http:
        yield http


@pytest.fixture
def ask(http):
    """`await ask("POST /path", **body)` gives the status, and the JSON or the list of events."""

    async def ask(route, headers=None, **body):
        method, path = route.split()
        async with http.request(
            method, path, json=body if method == "POST" else None, headers=headers
        ) as reply:
            is_stream = reply.content_type == "text/event-stream"
            return reply.status, events_in(await reply.text()) if is_stream else await reply.json()

    return ask


def events_in(text):
    lines = [line.partition(": ") for line in text.splitlines() if line]
    found = [json.loads(value) for name, _, value in lines if name == "data"]
    ids = [int(value) for name, _, value in lines if name == "id"]
    assert ids == [each["cursor"] for each in found if "cursor" in each]
    return found


async def test_networks_are_listed_and_described(ask):
    _, listed = await ask("GET /v1/agents")
    assert [each["name"] for each in listed["agents"]] == ["main", "team/run"]
    _, agent = await ask("GET /v1/agents/team/run")
    assert agent.items() >= listed["agents"][1].items()
    assert [(each["name"], each["tools"]) for each in agent["connectivity"]] == [
        ("desk", ["chore", "refund"]),
        ("chore", []),
        ("refund", []),
    ]


async def test_load_problems_have_their_file_and_line(ask, project):
    [problem] = (await ask("GET /v1/problems"))[1]["problems"]
    assert (problem["file"].endswith("bad.hocon"), problem["line"], problem["warning"]) == (True, 2, False)
    assert "lost" in problem["message"]


@pytest.mark.parametrize("field", ["text", "message"])
async def test_run_gives_the_final_event(ask, endpoint, field):
    endpoint.script = ["Hello.", "Again."]
    sly_data = {"id": 9007199254740993, "x": 3.0}
    status, final = await ask("POST /v1/agents/team/run/run", **{field: "Hi"}, sly_data=sly_data)
    assert (status, final["type"], final["text"], final["usage"]["total_tokens"]) == (
        200,
        "final",
        "Hello.",
        15,
    )
    assert repr(final["sly_data"]) == repr(sly_data)
    await ask("POST /v1/agents/main/run", text="More", chat_context=final["chat_context"])
    assert [each["content"] for each in endpoint.requests[1].messages] == ["Help.", "Hi", "Hello.", "More"]


async def test_text_stays_text_in_a_stream(ask, endpoint):
    endpoint.script = [Reply(chunks=[AWKWARD[:4], AWKWARD[4:]])]
    _, [*tokens, final] = await ask("POST /v1/agents/main/stream", text="Hi")
    assert "".join(each["text"] for each in tokens) == final["text"] == AWKWARD


async def test_a_trace_is_sent_on_request(ask, endpoint):
    endpoint.script = [Call("chore", {}), "Done."]
    _, found = await ask("POST /v1/agents/main/stream", text="Hi", trace=True, activity=True, tokens=False)
    types = {each["type"] for each in found}
    assert types >= {"progress", "message", "tool_call", "tool_result", "final"}
    assert "token" not in types


async def test_a_value_without_a_json_form_arrives_as_null(ask, endpoint):
    endpoint.script = [Call("chore", {}), "Done."]
    _, final = await ask("POST /v1/agents/main/run", text="Hi", sly_data={"lock": True})
    assert final["sly_data"] == {"lock": None}


@pytest.mark.parametrize("verb", ["run", "stream", "start"])
@pytest.mark.parametrize(
    ("network", "body", "status", "words"),
    [
        ("main", {}, 400, "text"),
        ("main", {"text": "Hi", "sessionId": "a"}, 400, "sessionId"),
        ("main", {"text": "Hi", "network": "bad"}, 400, "network"),
        ("main", {"text": "Hi", "message": "Hi"}, 400, "only one"),
        ("main", {"text": "Hi", "trace": "no"}, 400, "trace"),
        ("main", {"decisions": [{"id": "a"}]}, 400, "decisions.0.approve"),
        ("mian", {"text": "Hi"}, 404, "did you mean 'main'"),
        ("bad", {"text": "Hi"}, 500, "did not load"),
    ],
)
async def test_a_refusal_has_a_status(ask, endpoint, verb, network, body, status, words):
    found, failure = await ask(f"POST /v1/agents/{network}/{verb}", **body)
    assert (found, words in failure["error"], endpoint.requests) == (status, True, [])


async def test_a_failure_invites_a_retry_only_if_no_tool_began(ask, endpoint):
    down = Reply("down", status=500)
    endpoint.script = [down, Call("chore", {}), down, down]
    for expected in (502, 424):
        status, failure = await ask("POST /v1/agents/main/run", text="Hi")
        assert (status, failure["code"]) == (expected, "model_error")
    status, [error] = await ask("POST /v1/agents/main/stream", text="Hi")
    assert (status, error["type"], error["code"]) == (200, "error", "model_error")


@pytest.mark.parametrize("verb", ["run", "stream"])
async def test_hanging_up_cancels_the_turn(ask, desk, endpoint, verb):
    endpoint.script = [Call("chore", {"wait": True})]
    asking = asyncio.create_task(ask(f"POST /v1/agents/main/{verb}", text="Hi"))
    await desk.noted("chore")
    asking.cancel()
    await desk.noted("cancelled")


async def test_a_silent_stream_is_kept_alive(http, desk, endpoint, monkeypatch):
    monkeypatch.setattr(streaming, "KEEP_ALIVE_SECONDS", 0.01)
    endpoint.script = [Call("chore", {"wait": True}), "Done."]
    async with http.post("/v1/agents/main/stream", json={"text": "Hi"}) as reply:
        assert await reply.content.readline() == b": alive\n"
        desk.release()
        assert events_in((await reply.content.read()).decode())[-1]["text"] == "Done."


async def test_sessions_are_listed_read_and_deleted(ask, endpoint):
    endpoint.script = ["One.", "Two."]
    for id in ("a/b", "c"):
        await ask("POST /v1/agents/main/run", text="Hi", session_id=id)
    _, first = await ask("GET /v1/sessions?limit=1")
    _, second = await ask(f"GET /v1/sessions?limit=1&after={quote(first['next'])}")
    assert [each["id"] for each in first["sessions"] + second["sessions"]] == ["c", "a/b"]
    assert [each["text"] for each in (await ask("GET /v1/sessions/a/b"))[1]["messages"]] == ["Hi", "One."]
    assert await ask("DELETE /v1/sessions/a/b") == (200, {"deleted": "a/b"})
    assert (await ask("GET /v1/sessions/a/b"))[0] == 404
    for query in ("limit=0", "limit=many", "after=nonsense"):
        assert (await ask(f"GET /v1/sessions?{query}"))[0] == 400


async def test_an_approval_is_answered_once(ask, desk, endpoint):
    endpoint.script = [Call("refund", {"amount": 90}), "Paid."]
    _, paused = await ask("POST /v1/agents/main/run", text="Refund me")
    [approval] = paused["approvals"]
    _, session = await ask(f"GET /v1/sessions/{paused['session_id']}")
    assert (session["status"], session["approvals"][0]["id"], desk.notes) == ("waiting", approval["id"], [])
    route = f"POST /v1/approvals/{approval['id']}"
    assert (await ask(route))[0] == 400
    assert (await ask(route, approve=True, args={"amount": 9}))[1]["text"] == "Paid."
    assert ((await ask(route, approve=True))[0], desk.notes) == (404, ["refund 9"])


async def test_a_rejection_can_be_streamed(ask, desk, endpoint):
    endpoint.script = [Call("refund", {"amount": 90}), "Sorry."]
    _, [approval, _] = await ask("POST /v1/agents/main/stream", text="Refund me")
    decision = {"id": approval["id"], "approve": False, "text": "Too much."}
    _, found = await ask("POST /v1/agents/main/stream", decisions=[decision])
    assert (found[-1]["text"], desk.notes) == ("Sorry.", [])
    assert "Too much." in endpoint.requests[1].last


async def test_a_detached_turn_is_rejoined(ask, desk, endpoint):
    endpoint.script = [Call("chore", {"wait": True}), "Done."]
    _, started = await ask("POST /v1/agents/main/start", text="Hi", activity=True)
    await desk.noted("chore")
    desk.release()
    route = f"GET /v1/turns/{started['request_id']}"
    _, whole = await ask(route)
    assert [each["cursor"] for each in whole] == list(range(1, len(whole) + 1))
    assert (await ask(f"{route}?cursor=2"))[1] == whole[2:]
    assert (await ask(f"{route}?cursor=1", {"Last-Event-ID": "3"}))[1] == whole[3:]
    _, again = await ask("POST /v1/agents/main/run", text="Hi", **started)
    assert (again, desk.notes) == (whole[-1], ["chore"])
    assert (await ask(route, {"Last-Event-ID": "-1"}))[0] == 400
    assert (await ask("GET /v1/turns/unknown"))[0] == 404


async def test_a_detached_turn_is_cancelled(ask, desk, endpoint):
    endpoint.script = [Call("chore", {"wait": True})]
    await ask("POST /v1/agents/main/start", text="Hi", request_id="job/1")
    await desk.noted("chore")
    assert await ask("DELETE /v1/turns/job/1") == (200, {"cancelled": "job/1"})
    assert (await ask("GET /v1/turns/job/1"))[1][-1]["code"] == "cancelled"


async def test_a_file_goes_with_the_message(ask, endpoint):
    file = {"mime_type": "text/plain", "data": "cGx1\nbQ==\n", "name": "list.txt"}
    await ask("POST /v1/agents/main/run", text="Read it", attachments=[file])
    assert "list.txt\nplum" in endpoint.requests[0].last
    assert (await ask("POST /v1/agents/main/run", attachments=[file | {"data": "plum!"}]))[0] == 400


async def run(*command, **options):
    done = await asyncio.to_thread(
        subprocess.run, command, capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def test_curl(desk, endpoint, require):
    endpoint.script = ["Hello there."] * 2
    curl = [require("curl"), "--fail", "--silent", "--noproxy", "*", "--data", '{"text": "Hi"}']
    assert json.loads(await run(*curl, f"{desk.url}/v1/agents/main/run"))["text"] == "Hello there."
    found = events_in(await run(*curl, "--no-buffer", f"{desk.url}/v1/agents/main/stream"))
    assert (found[0]["type"], found[-1]["type"]) == ("token", "final")


@pytest.mark.parametrize(
    "fixed", ["", 'network = "main"\nid = "kept"\nrequest_id = "kept"'], ids=["any", "real"]
)
async def test_schemathesis_finds_no_fault(ask, desk, require, tmp_path, fixed):
    await ask("POST /v1/agents/main/run", text="Hi", session_id="kept", request_id="kept", trace=True)
    (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{fixed}" if fixed else "")
    options = "--seed 1 --max-examples 10 --phases coverage,fuzzing --generation-database none --no-color"
    # A schema cannot say which names exist, and GET NAME/run asks for the network with that longer name.
    unchecked = "positive_data_acceptance,unsupported_method,allow_header_conformance"
    await run(
        *(require("schemathesis"), "run", f"{desk.url}/openapi.json", *options.split()),
        *(
            "--exclude-checks",
            unchecked,
            "--include-path-regex",
            "^/v1/(?!chat|models|.*(a2a|ag-ui|well-known))",
        ),
        cwd=tmp_path,
    )
