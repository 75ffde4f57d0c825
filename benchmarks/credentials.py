"""What checking a credential adds to a request, when it is remembered and when it is not."""

import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import jwt
import uvloop
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa

from neuro_net.config.settings import Settings
from neuro_net.service import Service
from neuro_net.service.access.keys import Keys
from neuro_net.stores import open_store

CHECKS = 300
ROUNDS = 5
SCOPE = "agents:*:run"


async def cpu_ms(credentials: Sequence[str], *, same: bool, **settings: Any) -> float:
    """The median CPU time, of all threads, to identify a caller and check one scope."""
    rounds = []
    async with Service.open(Settings.load(reload=False, **settings)) as service:
        for start in range(0, ROUNDS * CHECKS, CHECKS):
            batch = [credentials[0]] * CHECKS if same else credentials[start : start + CHECKS]
            started = time.process_time()
            for each in batch:
                caller = await service.caller_of({"authorization": f"Bearer {each}"}, "127.0.0.1")
                assert caller.may("agents:desk:run")
            rounds.append((time.process_time() - started) / CHECKS * 1000)
    return statistics.median(rounds)


@asynccontextmanager
async def issuer() -> AsyncIterator[tuple[str, list[str]]]:
    """Gives the address of its keys, and tokens that it has signed."""
    key = rsa.generate_private_key(65537, 2048)

    async def published(request: web.Request) -> web.Response:
        return web.json_response({"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), True)]})

    app = web.Application()
    app.router.add_get("/", published)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{runner.addresses[0][1]}/"
        claims = {"iss": url, "aud": "agents", "tenant": "acme", "scope": SCOPE, "exp": time.time() + 3600}
        yield url, [jwt.encode(claims | {"sub": f"user{n}"}, key, "RS256") for n in range(ROUNDS * CHECKS)]
    finally:
        await runner.cleanup()


async def main(root: Path) -> None:
    (folder := root / "registries").mkdir()
    (folder / "desk.hocon").write_text("agents = [{ name = desk, instructions = Help }]")
    store = open_store(None, root)
    keys = [await Keys(store).create("acme", [SCOPE]) for _ in range(ROUNDS * CHECKS)]
    await store.aclose()
    base = await cpu_ms(keys, same=True, registry=str(folder))
    async with issuer() as (url, tokens):
        by_token = {"auth": "jwt", "jwt_issuer": url, "jwt_keys_url": url, "jwt_audience": "agents"}
        for name, credentials, settings in (("API key", keys, {"auth": "keys"}), ("JWT", tokens, by_token)):
            for state, same in (("remembered", True), ("new", False)):
                cost = await cpu_ms(credentials, same=same, registry=str(folder), **settings)
                print(f"{name}, {state}: {cost - base:.3f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        uvloop.run(main(Path(scratch)))
