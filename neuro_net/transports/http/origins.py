"""Keeps other sites' pages from using the server through a visitor's browser."""

import ipaddress
from contextlib import suppress
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send
from yarl import URL

from neuro_net.config.settings import Settings, spell
from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.transports.http.failures import failure_response

ANY = "*"


class OriginGuard:
    """Refuses a foreign Origin, and on loopback a foreign Host, which is how DNS rebinding shows."""

    def __init__(self, app: ASGIApp, settings: Settings, *, loopback: bool) -> None:
        self._origins = {_origin(each) for each in settings.allowed_origins.replace(",", " ").split()}
        listed = (URL(each).raw_host for each in self._origins - {ANY})
        self._hosts = {"localhost", settings.host.lower(), *listed} if loopback else None
        self._app = app
        if self._origins:
            self._app = CORSMiddleware(app, self._origins, [ANY], [ANY], expose_headers=["Retry-After"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if fault := self._fault(Headers(scope=scope)):
            message = f"{fault} is not allowed; list its origin in {spell('allowed_origins')}"
            app = failure_response(TurnError(Code.BLOCKED, message))
        await app(scope, receive, send)

    def _fault(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if host and self._hosts and (name := _foreign_name(host)) and name not in self._hosts:
            return f"the host '{host[:200]}'"
        if origin is None or ANY in self._origins or origin in self._origins:
            return None
        # The scheme is not compared, since a proxy may have taken the TLS off.
        is_own_page = origin in (f"http://{host}", f"https://{host}")
        return None if is_own_page else f"a page from '{origin[:200]}'"


@lru_cache(maxsize=16)
def _foreign_name(host: str) -> str | None:
    """The name in a Host header, unless it is a loopback address."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    with suppress(ValueError):
        if ipaddress.ip_address(name).is_loopback:
            return None
    return name or host


def _origin(written: str) -> str:
    """Spell an origin as browsers do: in lower case, without a default port or a closing slash."""
    if written == ANY:
        return ANY
    with suppress(ValueError):
        if (url := URL(written)).scheme and url.host and url.path_qs == "/" and ANY not in written:
            return str(url.origin())
    raise ConfigError(f"{spell('allowed_origins')}: '{written}' is not an origin like https://app.example")
