"""A client that has NATS alone."""

import asyncio
import subprocess

import nkeys
import pytest
from mesh_kit import Nats, events_of, network

from neuro_net import Client, TurnError
from neuro_net.client import SyncClient
from neuro_net.errors import ConfigError
from neuro_net.events import Decision


async def test_it_lists_describes_and_streams(serve, nats):
    await serve(stock=network("charge"), apart="agents = [{ name = a, instructions = a }]")
    async with Client(nats.url) as client:
        assert [(each.name, each.description) for each in await client.list()] == [("shop.stock", "Helps.")]
        assert (await client.describe("shop.stock")).name == "shop.stock"
        assert [each.name for each in await client.connectivity("shop.stock")] == ["agent", "charge"]
        *tokens, final = await events_of(client, "shop.stock")
        assert "".join(each.text for each in tokens) == final.text == "[charged 5]"
        assert "shop.apart is not on the mesh" in (await events_of(client, "shop.apart"))[-1].message
        assert "NAMESPACE.NAME" in (await events_of(client, "stock"))[-1].message


async def test_sessions_approvals_and_detached_turns(serve, nats):
    await serve(stock=network("charge", gated=["charge"]))
    async with Client(f"{nats.url}/shop.stock") as client:
        request_id = await client.start("shop.stock", "go", session_id="s")
        *_, paused = [event async for event in client.rejoin(request_id)]
        assert (await client.session("s")).status == "waiting"
        assert (await client.decide(Decision(paused.approvals[0].id))).text == "[charged 5]"
        assert [(each.id, each.network) for each in (await client.sessions()).sessions] == [
            ("s", "shop.stock")
        ]
        await client.delete_session("s")
        assert not (await client.sessions()).sessions


async def test_a_network_is_no_way_to_the_servers_others(serve, nats, ran):
    apart = network("charge", gated=["charge"]).replace("mesh { namespace = shop }", "")
    server = await serve(stock=network(), apart=apart)
    (approval,) = (await server.client.chat("apart", "go", session_id="s")).approvals
    async with Client(f"{nats.url}/shop.stock") as client:
        assert not (await client.sessions()).sessions
        for attempt in (
            client.session("s"),
            client.delete_session("s"),
            client.decide(Decision(approval.id)),
        ):
            with pytest.raises(TurnError):
                await attempt
    assert not ran()


async def test_the_blocking_client(serve, nats):
    await serve(stock=network("charge"))

    def talk():
        with SyncClient(nats.url) as client:
            unfinished = client.stream("shop.stock", "go")
            next(unfinished)
            unfinished.close()
            return [each.name for each in client.list()], client.chat("shop.stock", "go").text

    assert await asyncio.to_thread(talk) == (["shop.stock"], "[charged 5]")


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("nats://kim:hunter2@", "HOST"),
        ("nats://kim:hunter2@127.0.0.1:port", "HOST"),
        ("nats://kim:hunter2@127.0.0.1?cred=x", "did you mean 'creds'"),
        ("tls://kim:hunter2@127.0.0.1?ca=absent.pem", "no such file"),
        (f"tls://kim:hunter2@127.0.0.1?ca={__file__}", "PEM"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(url, said):
    with pytest.raises(ConfigError, match=said) as failure:
        Client(url)
    assert "hunter2" not in str(failure.value)


async def test_tls_with_a_client_certificate_and_an_nkey(serve, tmp_path, require):
    cert, key, seed = (tmp_path / name for name in ("cert.pem", "key.pem", "user.nk"))
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    command = [require("openssl"), *make.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    seed.write_bytes(nkeys.encode_seed(bytes(range(32)), nkeys.PREFIX_BYTE_USER))
    user = nkeys.from_seed(bytearray(seed.read_bytes())).public_key.decode()
    config = f"""tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}", verify: true }}
        authorization {{ users = [{{ nkey: {user} }}] }}"""
    with Nats(config) as secure:
        url = f"tls://127.0.0.1:{secure.port}?nkey={seed}&cert={cert}&key={key}"
        with pytest.raises(ConfigError, match="certificate verify failed"):
            await serve(stock=network("charge"), nats=url)
        server = await serve(stock=network("charge"), nats=f"{url}&ca={cert}")
        async with Client(f"{url}&ca={cert}") as client:
            assert (await client.chat("shop.stock", "go")).text == "[charged 5]"
        await server.stop()
