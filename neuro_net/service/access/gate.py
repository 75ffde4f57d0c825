"""Turns a bearer credential into a Caller. Every transport asks here."""

import hmac
import os
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping

from neuro_net.config.access import AccessSpec
from neuro_net.config.settings import Settings
from neuro_net.context import Caller
from neuro_net.errors import ConfigError
from neuro_net.service.access.identity import Identity, refusal
from neuro_net.service.access.keys import Keys
from neuro_net.stores import Store

MAX_REMEMBERED = 10_000
MAX_CREDENTIAL = 16_384


class Gate:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._identify: Callable[[str], Awaitable[Identity]] | None = None
        self._known: dict[str, Identity] = {}
        self._console_key: str | None = None
        if settings.auth is None and os.environ.get("AGENT_AUTHORIZER"):
            raise ConfigError(
                "AGENT_AUTHORIZER is set, and would guard nothing here; choose an --auth instead"
            )
        if settings.auth == "keys":
            self._identify = Keys(store).identify
        elif settings.auth == "jwt":
            from neuro_net.service.access.tokens import Tokens  # Late: its libraries take time to import.

            self._identify = Tokens(settings).identify

    def make_private(self) -> str:
        """Admit only the holder of the key returned: one person at a console, and no other local user."""
        self._console_key = secrets.token_urlsafe(32)
        return self._console_key

    async def admit(
        self, credential: str | None, address: str, headers: Mapping[str, str], access: AccessSpec
    ) -> Caller:
        if self._console_key:
            if not hmac.compare_digest((credential or "").encode(), self._console_key.encode()):
                raise refusal("this server works for one console alone")
            return Caller(address=address, headers=headers, claims={"console": True})
        if self._identify is None:
            return Caller(address=address, headers=headers)
        if not credential or not credential.isascii() or len(credential) > MAX_CREDENTIAL:
            raise refusal("this server needs a credential, sent as `Authorization: Bearer ...`")
        identity = self._known.get(credential)
        if identity is None or identity.trusted_until <= time.time():
            self._known.pop(credential, None)
            identity = self._known[credential] = await self._identify(credential)
            if len(self._known) > MAX_REMEMBERED:
                del self._known[next(iter(self._known))]
        scopes = identity.scopes.union(*(access.roles.get(role, ()) for role in identity.roles))
        return Caller(
            identity.tenant, identity.subject, address, headers, scopes=scopes, claims=identity.claims
        )


def bearer(authorization: str | bytes | None) -> str | None:
    """The credential in an Authorization header."""
    scheme, _, credential = authorization.partition(" ") if isinstance(authorization, str) else ("", "", "")
    return credential.strip() if scheme.lower() == "bearer" else None
