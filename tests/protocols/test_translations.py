"""What MCP, A2A and AG-UI promise alike."""

import asyncio
import sys

import aiohttp
import pytest
from drivers import DRIVERS

from neuro_net.runtime.outside import extras
from neuro_net.testing import Call, Reply

SHOP = "town/shop"


@pytest.fixture(params=DRIVERS)
def protocol(request):
    return request.param


@pytest.fixture
def drive(protocol):
    return DRIVERS[protocol]


async def test_an_answer_streams(drive, shop_url, endpoint):
    endpoint.script = [Reply("Let me see.", [Call("echo")]), "We open at nine, José."]
    outcome = await drive(shop_url, SHOP, "When?")
    assert outcome.answer == "We open at nine, José."
    assert "".join(outcome.streamed).endswith(outcome.answer)
    assert "Looking." in outcome.wire


async def test_a_failure_is_no_answer(drive, shop_url, endpoint):
    endpoint.script = [Reply("down", status=500)]
    outcome = await drive(shop_url, SHOP, "When?")
    assert (outcome.answer, outcome.failure) == (None, "model_error")
    assert "error_id" in outcome.wire
    assert (await drive(shop_url, SHOP, " ")).failure == "invalid_request"


async def test_a_cancelled_turn_stops_and_the_conversation_goes_on(drive, shop, shop_url, endpoint):
    endpoint.script = [Call("wait"), "Hello."]
    turn = asyncio.create_task(drive(shop_url, SHOP, "Wait", conversation="talk"))
    await shop.reached("started")
    turn.cancel()
    await asyncio.wait([turn])
    await shop.reached("cancelled")
    assert (await drive(shop_url, SHOP, "Hi", conversation="talk")).answer == "Hello."


async def test_a_conversation_is_a_session_that_another_replica_continues(drive, shop, endpoint):
    endpoint.script = lambda request: f"read {len(request.messages)}"
    one, other = await shop.serve(), await shop.serve()
    assert (await drive(one.http_url, SHOP, "A", conversation="talk")).answer == "read 2"
    assert (await drive(other.http_url, SHOP, "B", conversation="talk")).answer == "read 4"
    assert (await drive(other.http_url, SHOP, "C")).answer == "read 2"
    assert len((await one.service.session("talk")).messages) == 4


@pytest.mark.parametrize("network", ["plain", "nowhere"])
async def test_a_network_that_does_not_offer_it_is_not_found(drive, protocol, shop_url, endpoint, network):
    outcome = await drive(shop_url, network, "Hi")
    assert (outcome.failure, outcome.status) == ("not_found", 200 if protocol == "mcp" else 404)
    assert not endpoint.requests


async def test_sly_data_arrives_exactly_and_leaves_as_allowed(drive, shop_url, endpoint):
    endpoint.script = [Call("echo"), "Done."]
    value = [3, 3.0, 2**53 + 3]
    outcome = await drive(shop_url, SHOP, "Hi", sly_data={"value": value, "pin": "secret-417"})
    assert repr(value) in outcome.wire
    assert str(2**53 + 1) in outcome.wire
    assert "secret-417" not in outcome.wire + str(endpoint.requests)


async def test_requests_and_replies_are_limited(drive, shop, endpoint):
    url = (await shop.serve(max_message_bytes=5000)).http_url
    assert (await drive(url, SHOP, "x" * 5000)).status == 413
    endpoint.script = [Call("echo"), "Done."]
    outcome = await drive(url, SHOP, "Hi", sly_data={"size": 5000})
    assert (outcome.answer, outcome.failure) == (None, "too_large")


async def test_a_malformed_body_is_refused_and_not_logged(protocol, shop_url, caplog):
    path = "/mcp" if protocol == "mcp" else f"/v1/agents/{SHOP}/{protocol}"
    wrong = (
        '{"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": {"parts": "pin-417"}}}'
    )
    async with aiohttp.ClientSession(headers={"content-type": "application/json"}) as http:
        for body in ("{", "[]", "null", '{"method": "notifications/cancelled", "params": 1}', wrong):
            async with http.post(shop_url + path, data=body) as response:
                assert response.status in (200, 400)
                assert "error" in await response.json()
    assert "pin-417" not in caplog.text


async def test_a_missing_extra_is_named(drive, protocol, shop_url, monkeypatch):
    monkeypatch.setattr(extras, "_imported", {})
    monkeypatch.setitem(sys.modules, protocol.replace("-", "_"), None)
    assert f"pip install 'neuro-net[{protocol}]'" in (await drive(shop_url, SHOP, "Hi")).wire
