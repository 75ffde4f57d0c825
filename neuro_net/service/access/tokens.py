"""Checks JSON Web Tokens against their issuer's published keys."""

import asyncio
import ipaddress
import logging
import time
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import jwt

from neuro_net.config.settings import Settings, spell
from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.service.access.identity import Identity, refusal

log = logging.getLogger(__name__)

# Never a shared secret or `none`: a published key must not be usable for signing.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
KEYS_SECONDS = 300.0
RETRY_SECONDS = 5.0
"""The least time between fetches, so that made-up key ids cannot flood the issuer."""
CLOCK_SKEW_SECONDS = 30


class Tokens:
    def __init__(self, settings: Settings) -> None:
        if not (settings.jwt_issuer and settings.jwt_audience):
            raise ConfigError(f"--auth jwt needs {spell('jwt_issuer')} and {spell('jwt_audience')}")
        if not _is_safe(settings.jwt_keys_url or settings.jwt_issuer):
            raise ConfigError(f"the issuer's keys must come over https; see {spell('jwt_keys_url')}")
        self._settings = settings
        self._keys: list[dict[str, Any]] | None = None
        self._tried_at = self._fetched_at = float("-inf")
        self._fetching = asyncio.Lock()

    async def identify(self, token: str) -> Identity:
        settings = self._settings
        try:
            header = jwt.get_unverified_header(token)
            if (algorithm := header.get("alg")) not in ALGORITHMS:
                raise refusal("the token is not signed with a public-key algorithm")
            claims = jwt.decode(
                token,
                await self._key(header.get("kid"), algorithm),
                [algorithm],
                audience=settings.jwt_audience,
                issuer=settings.jwt_issuer,
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "sub"]},
            )
        except (jwt.PyJWTError, ValueError, TypeError) as error:
            raise refusal(f"the token is not valid: {str(error)[:100]}") from None
        if float(claims["exp"]) <= time.time():  # The allowance is for an issuer whose clock is ahead.
            raise refusal("the token is not valid: it has expired")
        tenant = "default" if settings.jwt_tenant_claim == "none" else claims.get(settings.jwt_tenant_claim)
        if not (isinstance(tenant, str) and tenant and claims["sub"]):
            raise refusal(f"the token needs a subject, and a tenant in '{settings.jwt_tenant_claim}'")
        scopes = frozenset(word for name in ("scope", "scp", "scopes") for word in _words(claims.get(name)))
        until = min(float(claims["exp"]), time.time() + KEYS_SECONDS)
        return Identity(tenant, claims["sub"], scopes, _words(claims.get("roles")), until, claims)

    async def _key(self, id: str | None, algorithm: str) -> jwt.PyJWK:
        is_due = time.monotonic() > self._fetched_at + KEYS_SECONDS and not self._fetching.locked()
        if is_due or self._find(id) is None:
            async with self._fetching:
                if time.monotonic() > self._tried_at + RETRY_SECONDS:
                    await self._fetch()
        if self._keys is None:
            raise TurnError(
                Code.UNAVAILABLE, "the issuer's keys cannot be fetched", retry_after=RETRY_SECONDS
            )
        if (key := self._find(id)) is None:
            raise refusal("the token is not signed by a key of the issuer")
        return jwt.PyJWK(key, key.get("alg", algorithm))

    def _find(self, id: str | None) -> dict[str, Any] | None:
        keys = self._keys or []
        return (
            keys[0] if id is None and len(keys) == 1 else next((k for k in keys if k.get("kid") == id), None)
        )

    async def _fetch(self) -> None:
        """While the issuer is away, the keys that it last gave stay in use."""
        url, issuer = self._settings.jwt_keys_url, self._settings.jwt_issuer or ""
        try:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(5), trust_env=True) as http:
                discovery = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
                published = await _get(http, url or (await _get(http, discovery))["jwks_uri"])
                self._keys = [key for key in published["keys"] if key.get("use", "sig") == "sig"]
                self._fetched_at = time.monotonic()
        except (
            aiohttp.ClientError,
            TimeoutError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
        ) as error:
            log.error("cannot fetch the keys of %s: %s %s", issuer, type(error).__name__, error)
        self._tried_at = time.monotonic()


async def _get(http: aiohttp.ClientSession, url: str) -> Any:
    if not _is_safe(url):
        raise ValueError(f"{url} is not https")
    async with http.get(url, raise_for_status=True, allow_redirects=False) as response:
        return await response.json(content_type=None)


def _is_safe(url: str) -> bool:
    parts = urlsplit(url)
    try:
        return (
            parts.scheme == "https"
            or parts.hostname == "localhost"
            or ipaddress.ip_address(parts.hostname or "").is_loopback
        )
    except ValueError:
        return False


def _words(claim: Any) -> tuple[str, ...]:
    words = claim.split() if isinstance(claim, str) else claim if isinstance(claim, list) else ()
    return tuple(word for word in words if isinstance(word, str))
