import asyncio
import json
import subprocess
import sys
import time

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec

from neuro_net import ConfigError, TurnError
from neuro_net.errors import Code
from neuro_net.service.access import tokens

FILES = {
    "registries/desk.hocon": """agents = [
      { name = desk, instructions = desk, tools = [whoami] }, { name = whoami, class = kit.whoami }
    ]""",
    "kit.py": '''
        from neuro_net import tool
        from neuro_net.context import current_caller

        @tool
        def whoami(caller):
            """Say who is asking."""
            assert current_caller() == caller
            return f"{caller.tenant}/{caller.subject}"
    ''',
    "access.hocon": 'roles.support = ["agents:desk:run"]',
}


async def who(client):
    try:
        return (await client.chat("desk", "hi")).text.removeprefix("Answer: ")
    except TurnError as error:
        return error.code


async def keys_command(project, *arguments):
    command = [sys.executable, "-m", "neuro_net", "keys", *arguments]
    return await asyncio.to_thread(subprocess.run, command, cwd=project.root, capture_output=True, text=True)


async def test_a_key_is_made_listed_and_revoked_while_the_server_runs(serve, project):
    served = await serve(FILES)
    made = await keys_command(project, "create", "--tenant", "acme", "--role", "support", "--subject", "kim")
    (key,) = made.stdout.splitlines()
    client = await served.client(key)
    assert await who(client) == "acme/kim"

    (row,) = (await keys_command(project, "list")).stdout.splitlines()
    id, *rest = row.split("\t")
    assert rest == ["acme", "kim", "never", "role:support"]
    stored = b"".join(path.read_bytes() for path in (project.root / ".neuro-net").iterdir())
    assert id.encode() in stored
    assert key[-20:].encode() not in stored

    assert await who(client) == "acme/kim"
    assert (await keys_command(project, "revoke", id)).returncode == 0
    assert await who(client) == Code.UNAUTHENTICATED
    assert (await keys_command(project, "revoke", id)).returncode == 2


async def test_a_key_expires(serve):
    client = await (await serve(FILES)).user("admin", subject="kim", lifetime=2)
    assert await who(client) == "acme/kim"
    await asyncio.sleep(2)
    assert await who(client) == Code.UNAUTHENTICATED


async def test_without_a_valid_key_only_health_answers(serve):
    served = await serve(FILES | {"registries/secret_plan.hocon": "agents = ["})
    good = await served.keys.create("acme", ["admin"])
    for key in (None, "nonsense", good[:-1] + "AB"[good[-1] == "A"]):
        assert await who(await served.client(key)) == Code.UNAUTHENTICATED
        refused = await served.get("/api/v1/list", key)
        assert (refused.status, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    ready = await served.get("/readyz")
    assert ready.status == 200
    assert "secret_plan" not in await ready.text()
    assert (await served.get("/api/v1/list", good)).status == 200


class Issuer:
    def __init__(self):
        self.keys, self.fetches = {"first": ec.generate_private_key(ec.SECP256R1())}, 0

    async def configuration(self, request):
        return web.json_response({"jwks_uri": f"{self.url}/keys"})

    async def published(self, request):
        self.fetches += 1
        to_jwk = jwt.algorithms.ECAlgorithm.to_jwk
        return web.json_response(
            {"keys": [json.loads(to_jwk(k.public_key())) | {"kid": id} for id, k in self.keys.items()]}
        )

    def token(self, kid="first", key=None, algorithm="ES256", **changes):
        claims = {"iss": self.url, "aud": "agents", "sub": "kim", "tenant": "acme", "exp": time.time() + 60}
        claims = {
            name: value
            for name, value in (claims | {"scope": "openid agents:desk:run"} | changes).items()
            if value
        }
        key = None if algorithm == "none" else key or self.keys[kid]
        return jwt.encode(claims, key, algorithm, headers={"kid": kid})


@pytest.fixture
async def issuer():
    issuer, app = Issuer(), web.Application()
    app.router.add_get("/.well-known/openid-configuration", issuer.configuration)
    app.router.add_get("/keys", issuer.published)
    issuer.runner = web.AppRunner(app)
    await issuer.runner.setup()
    await web.TCPSite(issuer.runner, "127.0.0.1", 0).start()
    issuer.url = f"http://127.0.0.1:{issuer.runner.addresses[0][1]}"
    yield issuer
    await issuer.runner.cleanup()


@pytest.fixture
async def ask(serve, issuer):
    served = await serve(FILES, "jwt", jwt_issuer=issuer.url, jwt_audience="agents")

    async def ask(token):
        return await who(await served.client(token))

    return ask


async def test_a_token_says_who_asks_and_what_they_may_do(ask, issuer):
    assert await ask(issuer.token()) == "acme/kim"
    assert await ask(issuer.token(scope=None, roles=["support"], tenant="zenith")) == "zenith/kim"
    assert await ask(issuer.token(scope="openid")) == Code.NOT_FOUND


async def test_bad_tokens_are_refused_without_flooding_the_issuer(ask, issuer):
    stranger = ec.generate_private_key(ec.SECP256R1())
    bad = [
        issuer.token(exp=time.time() - 1),
        issuer.token(exp=None),
        issuer.token(nbf=time.time() + 600),
        issuer.token(aud="another"),
        issuer.token(aud=None),
        issuer.token(iss="http://127.0.0.1:9"),
        issuer.token(tenant=None),
        issuer.token(sub=None),
        issuer.token(algorithm="none"),
        issuer.token(algorithm="HS256", key="a shared secret of 32 characters"),
        issuer.token(key=stranger),
        issuer.token(kid="unknown", key=stranger),
        "a.b.c",
    ]
    assert [await ask(token) for token in bad] == [Code.UNAUTHENTICATED] * len(bad)
    assert issuer.fetches <= 2


async def test_a_new_signing_key_is_fetched_and_known_ones_outlast_the_issuer(ask, issuer, monkeypatch):
    monkeypatch.setattr(tokens, "RETRY_SECONDS", 0)
    assert await ask(issuer.token()) == "acme/kim"
    issuer.keys["second"] = ec.generate_private_key(ec.SECP256R1())
    assert await ask(issuer.token("second")) == "acme/kim"
    await issuer.runner.cleanup()
    monkeypatch.setattr(tokens, "KEYS_SECONDS", 0)
    assert await ask(issuer.token(sub="lee")) == "acme/lee"


async def test_an_issuer_that_was_never_reached_is_not_the_callers_fault(ask, issuer):
    await issuer.runner.cleanup()
    assert await ask(issuer.token()) == Code.UNAVAILABLE


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "--jwt-issuer"), ({"jwt_issuer": "http://issuer.example", "jwt_audience": "a"}, "https")],
)
async def test_jwt_settings_are_checked_at_start(serve, settings, message):
    with pytest.raises(ConfigError, match=message):
        await serve(FILES, "jwt", **settings)


async def test_neuro_sans_authorizer_is_not_ignored(serve, monkeypatch):
    monkeypatch.setenv("AGENT_AUTHORIZER", "my.Authorizer")
    with pytest.raises(ConfigError, match="AGENT_AUTHORIZER"):
        await serve(FILES, None)
