import asyncio
import json
import runpy
import socket
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import uvicorn
from aiohttp import web

from neuro_net import ConfigError
from neuro_net.runtime.outside import mcp_connections, recent
from neuro_net.testing import Call

SHELF = Path(__file__).with_name("shelf.py")
shelf = SimpleNamespace(**runpy.run_path(str(SHELF)))
TINY = SHELF.with_name("tiny.py")
tiny = SimpleNamespace(**runpy.run_path(str(TINY)))
PUT, TAKE, WHOAMI = Call("put", {"item": "plum"}), Call("take"), Call("whoami")


def desk(*tools, more=""):
    return f"agents = [{{ name = desk, instructions = desk, tools = {json.dumps(tools)}\n{more} }}]"


def program(*args, **more):
    return {"command": sys.executable, "args": args or [str(SHELF)], **more}


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.fixture
async def http():
    """The shelf over streamable HTTP. Ask for it before `load`, so that it outlives its clients."""
    seen = SimpleNamespace(calls=[], methods=[], status=None)
    app = shelf.server(seen.calls.append).streamable_http_app()

    async def watched(scope, receive, send):
        seen.methods.append(scope.get("method"))
        if not (seen.status and scope["type"] == "http"):
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": seen.status})
        return await send({"type": "http.response.body"})

    server = uvicorn.Server(uvicorn.Config(watched, log_config=None, ws="none", interface="asgi3"))
    server.capture_signals = nullcontext
    with socket.create_server(("127.0.0.1", 0)) as listener:
        seen.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        serving = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        yield seen
        server.should_exit = True
        await serving


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_server_remembers_one_conversation_and_no_other(http, load, use, transport):
    network = await load(desk(http.url if transport == "http" else program()))
    assert (await use(network, PUT, PUT, TAKE))[-1] == "plum"
    assert await use(network, TAKE) == ["nothing"]
    await use(network, PUT, session_id="ann")
    assert await use(network, TAKE, session_id="bob") == ["nothing"]
    assert await use(network, TAKE, session_id="ann") == ["plum"]


async def test_parallel_calls_share_a_connection_and_parallel_turns_do_not(http, load, endpoint):
    network = await load(desk(http.url))
    endpoint.script = lambda request: (
        " ".join(json.loads(each)["headers"]["mcp-session-id"] for each in request.results)
        or [WHOAMI, WHOAMI]
    )
    answers = [each.text.split() for each in await asyncio.gather(*(network.chat("go") for _ in range(5)))]
    assert all(first == second for first, second in answers)
    assert len({first for first, _ in answers}) == 5


async def test_one_process_serves_the_listing_and_the_first_calls(load, use, notices, project, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "ours")
    network = await load(desk(program(env={"SHELF_KEY": "key-7731"}, tools=["whoami", "fail"])))
    assert not (project.root / "shelf.log").exists()
    for _ in range(3):
        assert await notices(network) == []
    who, failure = await use(network, WHOAMI, Call("fail"))
    await notices(network)
    assert (project.root / "shelf.log").read_text().split() == ["started", "whoami", "fail"]
    env, pid = (json.loads(who)[key] for key in ("env", "pid"))
    assert env["SHELF_KEY"] == "key-7731"
    assert not env.keys() & {"OPENAI_API_KEY", "OTHER_TOKEN"}
    assert "refused [] ***" in json.loads(failure)["error"]
    await until(lambda: not psutil.pid_exists(pid))


async def test_schemas_and_arguments_pass_whole(http, load, use, endpoint):
    args = {"title": None, "weight": 2.5}
    echoed, picture = await use(await load(desk(http.url)), Call("say__echo_it", args), Call("picture"))
    assert json.loads(echoed) == args
    assert picture == '[image content is left out]\n{"width":2}'
    assert endpoint.requests[0].schemas["say__echo_it"] == shelf.ECHO_SCHEMA
    assert "broken" not in endpoint.requests[0].tools


@pytest.mark.parametrize("spelling", ["say/echo.it", "say__echo_it"])
async def test_a_filter_takes_tools_and_reports_absent_ones(http, load, notices, endpoint, spelling):
    (told,) = await notices(await load(desk({"url": http.url, "tools": ["put", "taek", spelling]})))
    assert endpoint.requests[0].tools == ["put", "say__echo_it"]
    assert told.endswith(
        f"'taek' of the MCP server {http.url}: the server has no such tool; did you mean 'take'?"
    )


async def test_headers_come_from_sly_data_or_the_file(http, load, use, project, endpoint):
    info = f"""
        "{http.url}" {{
          http_headers.Authorization = "Bearer ours-5512", tools = [put, take, whoami, fail]
        }}"""
    file = str(project.root / "mcp.hocon")
    network = await load(desk(http.url), {"mcp.hocon": info}, mcp_servers_info_file=file)
    who, failure, _ = await use(network, WHOAMI, Call("fail"), PUT, session_id="ann")
    assert json.loads(who)["headers"]["authorization"] == "Bearer ours-5512"
    assert "refused ['***']" in failure
    assert endpoint.requests[0].tools == ["put", "take", "whoami", "fail"]
    own = {
        "session_id": "ann",
        "sly_data": {"http_headers": {http.url: {"Authorization": "Bearer theirs-9"}}},
    }
    who, taken = await use(network, WHOAMI, TAKE, **own)
    assert (json.loads(who)["headers"]["authorization"], taken) == ("Bearer theirs-9", "nothing")


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ("text", "should map each URL"),
        ({"X-Key": 5}, "should map each URL"),
        ({"X-Key": "one\r\nX-Other: two"}, "HTTP does not allow"),
        ({"Mcp-Session-Id": "abc"}, "cannot be set"),
    ],
)
async def test_bad_headers_are_not_sent(http, load, notices, headers, message):
    (told,) = await notices(await load(desk(http.url)), sly_data={"http_headers": {http.url: headers}})
    assert message in told
    assert "POST" not in http.methods


async def test_dead_servers_are_reported_and_the_rest_go_on(http, load, notices, endpoint, dead_url, caplog):
    crash = program("-c", "import os; exit('bad key ' + os.environ['KEY'])", env={"KEY": "key-7731"})
    dead = dead_url.replace("//", "//me:word-4410@") + "/mcp?key=key-8842"
    tools = [dead, crash, {"command": "./absent"}, {"url": http.url, "tools": ["put"]}]
    told = "\n".join(await notices(await load(desk(*tools))))
    assert endpoint.requests[0].tools == ["put"]
    for part in (f"without the MCP server {dead_url}/mcp: ", "bad key ***", "'absent': FileNotFoundError"):
        assert part in told
    assert not any(secret in told + caplog.text for secret in ("key-7731", "word-4410", "key-8842"))


async def test_a_refusal_names_its_status_and_is_soon_forgotten(http, load, notices, endpoint, monkeypatch):
    monkeypatch.setattr(recent, "RETRY_SECONDS", 0)
    network, http.status = await load(desk({"url": http.url, "tools": ["put"]})), 401
    assert "HTTP 401" in (await notices(network))[0]
    http.status = None
    assert await notices(network) == []


async def test_a_hanging_server_is_asked_once_and_stopped_at_the_end(
    load, notices, site, project, monkeypatch
):
    monkeypatch.setattr(recent, "PATIENCE_SECONDS", 0.2)
    asked = []

    async def hang(request):
        asked.append(request.path)
        await asyncio.Event().wait()

    mute = program("-c", "import os, sys; open(f'{os.getpid()}.pid', 'w'); sys.stdin.read()")
    network = await load(desk(await site(hang) + "/mcp", mute))
    for _ in range(3):
        assert [each.endswith("it does not answer") for each in await notices(network)] == [True, True]
    await until(lambda: asked and list(project.root.glob("*.pid")))
    await network.aclose()
    (started,) = project.root.glob("*.pid")
    assert (asked, psutil.pid_exists(int(started.stem))) == (["/mcp"], False)


async def test_a_hanging_call_ends_before_its_agent(http, load, use, notices, monkeypatch):
    monkeypatch.setattr("neuro_net.runtime.outside.SHARE_OF_TIME", 0.005)
    _, hung, taken = await use(await load(desk(http.url)), PUT, Call("hang"), TAKE)
    assert ("no answer within 1.5 s" in hung, taken) == (True, "plum")
    assert http.calls == ["put", "hang", "take"]


async def test_a_call_that_kills_its_server_is_not_sent_again(load, use, project):
    died, taken = await use(await load(desk(program())), Call("die"), TAKE)
    assert ("The call may have run" in died, taken) == (True, "nothing")
    assert (project.root / "shelf.log").read_text().split() == ["started", "die", "started", "take"]


async def test_an_expired_session_is_reported_and_replaced(http, load, use):
    network = await load(desk(http.url))
    await use(network, PUT, session_id="ann")
    http.status = 404
    assert "may be forgotten" in (await use(network, TAKE, session_id="ann"))[0]
    http.status = None
    assert await use(network, TAKE, session_id="ann") == ["nothing"]


async def test_idle_connections_are_closed(http, load, use, monkeypatch):
    monkeypatch.setattr(mcp_connections, "IDLE_SECONDS", 0.01)
    await use(await load(desk(http.url)), PUT, session_id="ann")
    await until(lambda: "DELETE" in http.methods)


async def test_the_longest_idle_connection_makes_room(http, load, use, monkeypatch):
    monkeypatch.setattr(mcp_connections, "MAX_HTTP_SESSIONS", 2)
    network = await load(desk(http.url))
    for name in ("ann", "bob", "ann", "cy"):
        await use(network, PUT, session_id=name)
    assert await use(network, TAKE, session_id="ann") == ["plum"]
    assert await use(network, TAKE, session_id="bob") == ["nothing"]


async def test_connections_in_use_are_bounded_and_freed_by_a_cancelled_turn(
    http, load, use, endpoint, monkeypatch
):
    monkeypatch.setattr(mcp_connections, "MAX_HTTP_SESSIONS", 1)
    network, endpoint.script = await load(desk(http.url)), [Call("hang")]
    busy = asyncio.create_task(network.chat("go"))
    await until(lambda: http.calls)
    assert "which is the limit" in (await use(network, TAKE))[0]
    busy.cancel()
    await until(lambda: "DELETE" in http.methods)
    assert await use(network, TAKE) == ["nothing"]


async def test_a_result_is_bounded(http, load, use):
    network = await load(desk(http.url), max_message_bytes=5000)
    assert "error" in json.loads((await use(network, Call("say__echo_it", {"a": "b" * 6000})))[0])


@pytest.mark.parametrize(("is_packed", "said"), [(False, "--max-message-bytes"), (True, "compressed")])
async def test_a_plain_reply_is_bounded_while_it_is_read(site, load, use, is_packed, said):
    async def answer(request):
        asked = await request.json() if request.method == "POST" else {}
        if asked.get("params", {}).get("arguments"):
            encoding = {"content-encoding": "gzip"} if is_packed else {}
            await (
                endless := web.StreamResponse(headers={"content-type": "application/json", **encoding})
            ).prepare(request)
            for _ in range(100):
                await endless.write(b" " * 1000)
            await asyncio.Event().wait()
        return web.json_response(tiny.reply(asked)) if "id" in asked else web.Response(status=202)

    network = await load(desk(f"{await site(answer)}/mcp"), max_message_bytes=5000)
    refused, after = await use(network, Call("pid", {"much": True}), Call("pid"))
    assert (said in refused, after.isdigit()) == (True, True)


async def test_64_processes_run_and_the_next_is_refused(load, endpoint):
    full, results = asyncio.Event(), []

    async def script(request):
        if not request.results:
            return Call("pid")
        results.append(request.results[0])
        if len(results) == 65:
            full.set()
        await full.wait()
        return "done"

    network, endpoint.script = await load(desk(program("-IS", str(TINY)))), script
    await asyncio.wait_for(
        asyncio.gather(*(network.chat("go", session_id=f"s{at}") for at in range(65))), 120
    )
    (refusal,) = (each for each in results if not each.isdigit())
    assert "64 MCP processes are in use, which is the limit" in refusal
    assert len(set(results)) == 65
    await network.chat("go", session_id="another")
    assert results[-1] not in results[:-1]
    await until(lambda: sum(psutil.pid_exists(int(each)) for each in results if each.isdigit()) == 64)


async def test_a_server_without_the_handshake_is_reached(http, site, load, use):
    async def only_the_newer_protocol(request):
        message = await request.json()
        common = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        results = {
            "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
            "tools/list": {"tools": [{"name": "take", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "fig"}]},
        }
        found = results.get(message["method"])
        reply = {"result": common | found} if found else {"error": {"code": -32601, "message": "unknown"}}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], **reply})

    assert await use(await load(desk({"url": await site(only_the_newer_protocol)})), TAKE) == ["fig"]


async def test_a_missing_extra_is_a_load_error(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=r"main.hocon:1: .*neuro-net\[mcp\]"):
        await load(desk(program()))


async def test_a_misspelt_filter_in_the_file_is_a_load_error(load, project):
    files = {"mcp.hocon": '"http://127.0.0.1/mcp" { tool = [put] }'}
    with pytest.raises(ConfigError, match=r"mcp.hocon:1: .*did you mean 'tools'"):
        await load(desk(), files, mcp_servers_info_file=str(project.root / "mcp.hocon"))
