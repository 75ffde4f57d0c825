"""What every protocol on the port shares."""

import asyncio
import socket
import ssl
import subprocess

import aiohttp
import jsonschema_rs
import pytest
from openapi_spec_validator import validate

from neuro_net import ConfigError
from neuro_net.errors import Code
from neuro_net.transports.http import bodies, streaming
from neuro_net.transports.http.failures import STATUSES

CHAT = "/api/v1/main/streaming_chat"


def test_every_code_has_a_status():
    assert STATUSES.keys() == set(Code)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_used_port_is_an_error_and_the_first_server_goes_on(api, start, host):
    with pytest.raises(ConfigError, match=f"{host}:{api.port}: Address already in use; change --http-port"):
        await start(host=host, http_port=api.port)
    assert await api.chat()


async def test_a_private_server_opens_no_http_port(api, start):
    assert (await start(private=True, http_port=api.port)).http_url is None


async def test_tls(start, require, tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    command = [require("openssl"), *options.split(), "-out", cert, "-keyout", key]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    api = await start(host="localhost", tls_cert=cert, tls_key=key)
    assert api.url.startswith("https://localhost:")
    assert (await api.get("/livez", ssl=ssl.create_default_context(cafile=cert)))[0] == 200
    api.url = api.url.replace("https", "http")
    with pytest.raises(aiohttp.ClientError):
        await api.get("/livez")


async def test_other_sites_are_refused_before_any_work(api, endpoint):
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": f"other.example:{api.port}", "Origin": f"http://other.example:{api.port}"},
    ):
        response = await api.post(headers=headers)
        assert response.status == 403, headers
        assert "--allowed-origins" in response.lines[0]["error"]
        assert "Access-Control-Allow-Origin" not in response.headers
    assert not endpoint.requests
    for headers in ({"Origin": api.url}, {"Host": "LocalHost:9"}, {"Host": "[::1]:9"}):
        assert (await api.get("/api/v1/list", headers=headers))[0] == 200, headers


async def test_a_listed_origin_gets_cors_and_its_host_is_known(start):
    api = await start(allowed_origins="HTTPS://App.example:443/, http://localhost:5173")
    origin = {"Origin": "https://app.example"}
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "user_id"}
    preflight = await api.request("OPTIONS", CHAT, headers=origin | asked)
    assert preflight.headers["Access-Control-Allow-Headers"] == "user_id"
    chat, refusal = await api.post(headers=origin), await api.post(network="nope", headers=origin)
    for response, status in ((preflight, 200), (chat, 200), (refusal, 404)):
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (
            status,
            origin["Origin"],
        )
    assert (await api.get("/livez", headers={"Host": "app.example"}))[0] == 200
    assert (await api.post(headers={"Origin": "http://app.example"})).status == 403


async def test_a_star_allows_any_origin_but_not_any_host(start):
    api = await start(allowed_origins="*")
    assert (await api.post(headers={"Origin": "https://other.example"})).status == 200
    assert (await api.post(headers={"Host": "other.example"})).status == 403


@pytest.mark.parametrize(
    "origin", ["app.example", "localhost:80", "https://a.example/x", "https://*.example"]
)
async def test_what_is_not_an_origin_is_an_error(start, origin):
    with pytest.raises(ConfigError, match=r"--allowed-origins.*is not an origin"):
        await start(allowed_origins=origin)


async def test_the_caller_has_the_real_address_and_only_the_forwarded_headers(api, start):
    headers = {"User_Id": "kim", "team": "blue", "X-Forwarded-For": "127.0.0.9"}
    [answer] = await api.chat(sly_data={"do": "who"}, headers=headers)
    who = answer["sly_data"]["who"]
    assert who["headers"].pop("request_id")
    assert who == {"address": "127.0.0.1", "headers": {"user_id": "kim"}}
    [answer] = await (await start(forwarded_headers="Team, x")).chat(sly_data={"do": "who"}, headers=headers)
    assert answer["sly_data"]["who"]["headers"] == {"Team": "blue"}


async def test_an_oversized_request_gets_413_with_or_without_a_length(start):
    async def chunks():
        for _ in range(20):
            yield b" " * 10_000

    api = await start(max_message_bytes=50_000)
    for response in (await api.post("x" * 900_000), await api.request("POST", CHAT, data=chunks())):
        assert response.status == 413
        assert "--max-message-bytes" in response.lines[0]["error"]
    assert await api.chat()


async def first_line(api, sent):
    reader, writer = await asyncio.open_connection("127.0.0.1", api.port)
    try:
        writer.write(sent)
        return await asyncio.wait_for(reader.readline(), 30)
    finally:
        writer.close()


async def test_endless_headers_and_a_stalled_body_are_refused(api, monkeypatch):
    monkeypatch.setattr(bodies, "UPLOAD_SECONDS", 0.05)
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\n".encode()
    assert b"400" in await first_line(api, head + b"x: " + b"x" * 66_000)
    assert b"400" in await first_line(api, head + b"Content-Length: 9\r\n\r\n{")


async def test_an_offer_of_http2_is_declined_and_large_bodies_are_not_headers(api):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    for size in (1, 900_000, 70_000, 1):
        [answer] = await api.chat(headers=offer, sly_data={"big": "x" * size})
        assert len(answer["sly_data"]["big"]) == size


async def test_an_unknown_route_or_method_gets_json(api):
    assert (await api.get("/nowhere"))[1]["code"] == "not_found"
    response = await api.request("GET", CHAT)
    assert (response.status, response.headers["Allow"]) == (405, "POST")


async def test_overload_gets_503_and_a_retry_time(start, chore):
    api, slow = await start(max_turns=1), chore()
    first = asyncio.create_task(api.chat(sly_data=slow.sly_data))
    await slow.reached("started")
    response = await api.post()
    assert (response.status, response.headers["Retry-After"]) == (503, "1")
    assert response.lines[0]["code"] == "overloaded"
    slow.release()
    assert await first


async def test_a_silent_turn_sends_keep_alives(api, chore, monkeypatch):
    monkeypatch.setattr(streaming, "KEEP_ALIVE_SECONDS", 0.02)
    slow = chore()
    async with api.open_chat(sly_data=slow.sly_data) as response:
        for _ in range(2):
            assert await response.content.readline() == b'{"response":{"type":"AGENT_PROGRESS","text":""}}\n'
        slow.release()
        assert b"all done here" in (await response.read()).splitlines()[-1]


@pytest.mark.parametrize("maximal", [False, True])
async def test_hanging_up_cancels_the_turn(api, chore, caplog, maximal):
    slow = chore()
    chat = asyncio.create_task(api.chat(sly_data=slow.sly_data, maximal=maximal))
    await slow.reached("started")
    chat.cancel()
    await slow.reached("cleaned")
    await api.stop()
    assert not slow.has("finished")
    assert not caplog.records


async def test_shutdown_turns_readiness_off_and_never_invites_a_second_run(start, chore):
    api, short, long = await start(grace_seconds=1.5), chore("short"), chore("long")
    chats = [asyncio.create_task(api.post(sly_data=each.sly_data)) for each in (short, long)]
    await short.reached("started")
    await long.reached("started")
    with socket.create_connection(("127.0.0.1", api.port)) as stalled:
        stalled.sendall(f"POST {CHAT} HTTP/1.1\r\nContent-Length: 9\r\n\r\n".encode())
        stopping = asyncio.create_task(api.stop())
        status, report = await api.get("/readyz")
        assert (status, report["status"]) == (503, "draining")
        assert (await api.get("/livez"))[0] == 200
        assert (await api.post()).status == 503
        short.release()
        finished, cut = await asyncio.gather(*chats)
        await stopping
    assert "error" not in finished.lines[-1]
    assert (cut.status, cut.lines[-1]["code"]) == (200, "unavailable")


async def test_readiness_names_the_networks_that_failed(start):
    api = await start({"registries/bad.hocon": "tools = ["})
    for path in ("/", "/healthz", "/readyz"):
        status, report = await api.get(path)
        assert (status, report["status"], report["failed_networks"]) == (200, "ok", ["bad"])
    response = await api.post(network="bad")
    assert (response.status, response.lines[0]["code"]) == (500, "broken_network")
    status, report = await (await start({"registries/main.hocon": "tools = ["})).get("/readyz")
    assert (status, report["status"]) == (503, "broken")


async def test_the_openapi_document_is_valid_and_true(api):
    _, document = await api.get("/openapi.json")
    validate(document)
    assert (await api.get("/api/v1/docs"))[1] == document
    ours = {
        path: each
        for path, each in document["paths"].items()
        if path.startswith("/api/v1/") or path.endswith("z")
    }
    assert len(ours) >= 8
    for path, operations in ours.items():
        for method, operation in operations.items():
            body = {"user_message": {"text": "Hi"}, "chat_filter": {"chat_filter_type": 2}}
            response = await api.request(method, path.format(network="main"), json=body)
            schema = operation["responses"]["200"]["content"][response.content_type]["schema"]
            assert response.lines
            for line in response.lines:
                jsonschema_rs.validate(schema | {"components": document["components"]}, line)
