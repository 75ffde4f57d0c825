"""Credentials files, and URLs with several servers."""

import base64
import json
import signal
import socket
from types import SimpleNamespace

import nkeys
import pytest
from mesh_kit import Nats, answers, network
from store_servers import free_port

from neuro_net import Client
from neuro_net.errors import ConfigError
from neuro_net.transports.nats import link

CREDS = """-----BEGIN NATS USER JWT-----
{jwt}
------END NATS USER JWT------

Keep the seed secret.

-----BEGIN USER NKEY SEED-----
{seed}
------END USER NKEY SEED------
"""


def pair(prefix, number):
    return nkeys.from_seed(bytearray(nkeys.encode_seed(bytes([number]) * 32, prefix)))


def jwt(issuer, subject, **nats):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    claims = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1}
    said = [{"typ": "JWT", "alg": "ed25519-nkey"}, claims | {"nats": {"version": 2, **nats}}]
    signed = b".".join(part(json.dumps(each).encode()) for each in said)
    return (signed + b"." + part(issuer.sign(signed))).decode()


UNLIMITED = dict.fromkeys(("subs", "data", "payload"), -1)
OPERATOR, ACCOUNT = pair(nkeys.PREFIX_BYTE_OPERATOR, 1), pair(nkeys.PREFIX_BYTE_ACCOUNT, 2)
USER = pair(nkeys.PREFIX_BYTE_USER, 3)


def creds(account):
    return CREDS.format(jwt=jwt(account, USER, type="user", **UNLIMITED), seed=USER.seed.decode())


@pytest.fixture
def operated():
    account = jwt(OPERATOR, ACCOUNT, type="account", limits=UNLIMITED | {"conn": -1})
    config = f"""operator: "{jwt(OPERATOR, OPERATOR, type="operator")}"
        resolver: MEMORY
        resolver_preload {{ {ACCOUNT.public_key.decode()}: "{account}" }}"""
    with Nats(config) as server:
        yield server


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_a_credentials_file(operated, serve, tmp_path, newline):
    (file := tmp_path / "user.creds").write_text(creds(ACCOUNT), "utf-8-sig", newline=newline)
    url = f"{operated.url}?creds={file}"
    await serve(stock=network("charge"), nats=url)
    async with Client(url) as client:
        assert (await client.chat("shop.stock", "go")).text == "[charged 5]"
    file.write_text(creds(pair(nkeys.PREFIX_BYTE_ACCOUNT, 4)))
    with pytest.raises(ConfigError, match="Authorization Violation"):
        await serve(stock=network(), nats=url)


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("creds", ""),
        ("creds", USER.seed.decode()),
        ("creds", creds(ACCOUNT)[:-80]),
        ("nkey", USER.public_key.decode()),
    ],
    ids=["empty", "a seed alone", "cut short", "a public key"],
)
def test_a_file_of_another_kind_is_explained(tmp_path, option, text):
    (file := tmp_path / "wrong").write_text(text)
    with pytest.raises(ConfigError, match=f"'{option}' should name a file that holds"):
        Client(f"nats://127.0.0.1?{option}={file}")


async def test_servers_that_refuse_or_are_silent_are_passed_over(serve, nats, monkeypatch):
    monkeypatch.setattr(link, "random", SimpleNamespace(sample=lambda servers, _: servers))
    await serve(stock=network("charge"))
    with socket.socket() as refusing, Nats() as frozen:
        refusing.bind(("127.0.0.1", 0))
        frozen.process.send_signal(signal.SIGSTOP)
        try:
            async with Client(
                f"{frozen.url},127.0.0.1:{refusing.getsockname()[1]},127.0.0.1:{nats.port}"
            ) as client:
                assert (await client.chat("shop.stock", "go")).text == "[charged 5]"
        finally:
            frozen.kill()


async def test_calls_cross_a_cluster_and_outlast_one_of_its_servers(serve):
    ports = free_port(), free_port()
    config = 'cluster {{ name: c, listen: "127.0.0.1:{}", routes: ["nats://127.0.0.1:{}"] }}'
    with Nats(config.format(*ports)) as one, Nats(config.format(*ports[::-1])) as two:
        back = await serve(stock=network("charge"), nats=f"{one.url},127.0.0.1:{two.port}")
        front = await serve(desk=network("mesh:shop.stock"), nats=f"{two.url},127.0.0.1:{one.port}")
        await answers(front.client, "desk", "[[charged 5]]")
        for stopped in (one, two):
            stopped.kill()
            await answers(front.client, "desk", "[[charged 5]]")
            stopped.start()
        await front.stop()
        await back.stop()
