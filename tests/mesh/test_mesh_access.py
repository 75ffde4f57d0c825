"""Who may vouch for whom, and what NATS permissions add."""

import base64
from contextlib import aclosing
from pathlib import Path

import nats as nats_py
import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from mesh_kit import Nats, events_of, network, until

from neuro_net import Client, TurnError
from neuro_net.chatting import final_of
from neuro_net.config.settings import Settings
from neuro_net.context import Caller
from neuro_net.errors import ConfigError
from neuro_net.events import Turn
from neuro_net.runtime.mesh.contract import Address
from neuro_net.service.access.keys import Keys
from neuro_net.transports.nats import wire
from neuro_net.transports.nats.link import Link
from neuro_net.transports.nats.location import Location
from neuro_net.transports.nats.trust import Trust

SHIPPED = Path(__file__).parents[2] / "deploy/nats/nats.conf"
KIM = Caller("acme", "kim", "10.0.0.7", scopes=frozenset({"agents:*:run", "orders:refund", "payroll"}))


@pytest.fixture
def keys(tmp_path):
    """`keys(grant)` gives the settings of a server with a key, and of one that believes it that far."""

    def keys(grant):
        key, private, trust = Ed25519PrivateKey.generate(), tmp_path / "key.pem", tmp_path / "trust.hocon"
        private.write_bytes(
            key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
        )
        public = key.public_key().public_bytes(forms.Encoding.DER, forms.PublicFormat.SubjectPublicKeyInfo)
        trust.write_text(f'peers = [{{ public_key = "{base64.b64encode(public).decode()}", {grant} }}]')
        return {"mesh_key": str(private)}, {"mesh_trust": str(trust), "auth": "keys"}

    return keys


async def ask(server, caller):
    return (await final_of(server.service.stream(Turn("desk", "go"), caller))).text


async def test_a_trusted_peer_vouches_within_its_grant(serve, keys, ran):
    signs, believes = keys('networks = "shop.*", tenants = [acme], scopes = ["agents:stock:run", "orders:*"]')
    await serve(stock=network("note"), **believes)
    front = await serve(desk=network("mesh:shop.stock"), **signs)
    assert await ask(front, KIM) == "[[noted]]"
    caller = ran()[0][2]
    assert (caller.tenant, caller.subject, caller.address) == ("acme", "kim", "10.0.0.7")
    assert caller.scopes == {"agents:stock:run", "orders:refund"}
    assert await ask(front, Caller("acme", "root", scopes=frozenset({"admin"}))) == "[[noted]]"
    assert ran()[1][2].scopes == {"agents:stock:run", "orders:*"}
    assert "may not vouch for the tenant 'other'" in await ask(front, Caller("other", "kim"))
    assert "there is no network" in await ask(
        front, Caller("acme", "lee", scopes=frozenset({"agents:desk:run"}))
    )
    assert len(ran()) == 2


@pytest.mark.parametrize(
    ("differs", "answer"), [({}, "[[noted]]"), ({"secret_key": "other"}, "[]"), ({"auth": "none"}, "[]")]
)
async def test_replicas_believe_each_other_without_a_mesh_key(serve, differs, answer):
    replica = {"auth": "keys", "secret_key": "shared"}
    await serve(stock=network("note"), **replica)
    front = await serve(desk=network("mesh:shop.stock"), **replica | differs)
    assert await ask(front, KIM) == answer


@pytest.mark.parametrize("case", ["no trust file", "unknown key", "another's address"])
async def test_a_server_with_auth_takes_no_unverified_caller(serve, keys, ran, case):
    signs, believes = keys('networks = "shop.till", tenants = "*"')
    await serve(stock=network("note"), **({"auth": "keys"} if case == "no trust file" else believes))
    front = await serve(desk=network("mesh:shop.stock"), **({} if case == "unknown key" else signs))
    notice, *_, final = await events_of(front.client, "desk")
    assert ("may not speak for shop.desk" if case == "another's address" else "--mesh-trust") in notice.text
    assert (final.text, ran()) == ("[]", [])


async def test_without_keys_no_tenant_is_believed(serve, ran):
    await serve(stock=network("note"))
    assert "--mesh-trust" in await ask(await serve(desk=network("mesh:shop.stock")), KIM)
    assert not ran()


async def test_a_server_believes_itself(serve, ran):
    server = await serve(stock=network("note"), desk=network("mesh:shop.stock"), auth="keys")
    assert await ask(server, KIM) == "[[noted]]"
    assert ran()[0][2].scopes == KIM.scopes


async def test_a_signature_is_good_for_one_call(serve, keys, nats):
    signs, believes = keys('networks = "shop.*", tenants = "*"')
    back = await serve(stock=network(), **believes)
    trust = await Trust.load(Settings.load(**signs), back.service.vault)
    link, made = await Link.connect(Location.parse(nats.url)), []

    def sign_once(statement):
        made.append(trust.sign(statement))
        return made[0]

    async def call():
        cover = wire.Cover("Offer", key=trust.public_key)
        async with aclosing(
            wire.call(link, me, Address("shop", "stock"), cover, b"", 2**20, sign_once)
        ) as replies:
            return (await anext(replies))[1]

    await link.attend(me := Address("shop", "desk"))
    assert b"Helps." in await call()
    with pytest.raises(TurnError, match="signature"):
        await call()
    await link.close()


async def test_a_client_shows_its_own_credential(serve, nats, ran):
    server = await serve(stock=network("note"), auth="keys")
    key = await Keys(server.service._resources.store).create("acme", ["agents:stock:run"], subject="kim")
    for wrong in (None, key[:-1]):
        async with Client(nats.url, api_key=wrong) as client:
            assert (await events_of(client, "shop.stock"))[-1].code == "unauthenticated"
    async with Client(nats.url, api_key=key) as client, await nats_py.connect(nats.url) as raw:
        heard = await raw.subscribe("neuro_net.>")
        await raw.flush()
        assert [each.name for each in await client.list()] == ["shop.stock"]
        await raw.flush()
        assert heard.pending_msgs
        while heard.pending_msgs:  # Anyone can announce a network, so a listing must not hand out the key.
            assert key.encode() not in (await heard.next_msg()).data
        await client.chat("shop.stock", "go")
    assert [(caller.tenant, caller.subject) for *_, caller in ran()] == [("acme", "kim")]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"nats": "nats://nats.invalid"}, "--auth"),
        ({"nats": "nats://nats.invalid", "auth": "keys"}, "must ask for a login"),
        ({"nats": "tls://127.0.0.1,nats.invalid", "auth": "keys"}, "must ask for a login"),
        ({"mesh_key": __file__}, "ed25519"),
        ({"mesh_key": "absent.pem"}, "cannot read"),
    ],
)
async def test_wrong_settings_stop_the_server(serve, settings, said):
    with pytest.raises(ConfigError, match=said):
        await serve(stock=network(), **settings)


@pytest.mark.parametrize(
    ("grant", "said"),
    [('networks = "a.*"', "tenants"), ('networks = "a.*", tenants = a, scope = b', "did you mean 'scopes'")],
)
async def test_a_wrong_trust_file_stops_the_server(serve, keys, grant, said):
    with pytest.raises(ConfigError, match=f"trust.hocon:1: .*{said}"):
        await serve(stock=network(), **keys(grant)[1])


class TestShippedPermissions:
    @pytest.fixture
    def nats(self, monkeypatch):
        for user in ("hotel", "finance", "guest"):
            monkeypatch.setenv(f"{user.upper()}_PASSWORD", f"pw-{user}")
        with Nats(SHIPPED.read_text()) as server:
            server.of = lambda user: server.url.replace("//", f"//{user}:pw-{user}@")
            yield server

    async def test_they_enforce_the_filter_where_the_networks_do_not(self, serve, nats):
        hotel, finance = (f'namespace = {each}, accepted_networks = "*.*"' for each in ("hotel", "finance"))
        await serve(payments=network("charge", mesh=finance), nats=nats.of("finance"))
        calling = network("mesh:finance.*", mesh=hotel)
        front = await serve(desk=calling, rooms=calling, nats=nats.of("hotel"))
        assert "permissions of NATS forbid" in (await events_of(front.client, "rooms"))[0].text
        async with Client(nats.of("guest")) as guest:
            assert (await guest.chat("hotel.desk", "go")).text == "[[charged 5]]"
            assert [each.name for each in await guest.list()] == ["hotel.desk"]
            assert "permissions of NATS forbid" in (await events_of(guest, "finance.payments"))[-1].message

    async def test_no_user_speaks_or_listens_as_another(self, nats):
        denied = []

        async def note(error):
            denied.append(str(error))

        async with await nats_py.connect(nats.of("finance"), error_cb=note) as raw:
            for subject in ("neuro_net.>", "neuro_net.hotel.>", "neuro_net.~client.guest.>"):
                await raw.subscribe(subject)
            await raw.publish("neuro_net.hotel.rooms.hotel.desk.open.1")
            await raw.publish("neuro_net.hotel.desk.~client.guest.open.1")
            await until(lambda: len(denied) == 5)
        assert all("permissions violation" in each for each in denied)

    async def test_a_wrong_password_stops_the_server(self, serve, nats):
        with pytest.raises(ConfigError, match="Authorization Violation") as failure:
            await serve(desk=network(), nats=nats.of("stranger"))
        assert "pw-" not in str(failure.value)
