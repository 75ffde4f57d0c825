"""Reads a NATS URL, which holds everything that is needed to connect."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from neuro_net.errors import ConfigError, did_you_mean

_FILES = ("creds", "nkey", "ca", "cert", "key")
_OPTIONS = (*_FILES, "name")
_FORM = "a NATS URL is nats://[USER:PASSWORD@]HOST[:PORT], or the same with tls://"


@dataclass(frozen=True)
class Location:
    label: str
    """The URL without its secrets."""
    hosts: tuple[str, ...]
    name: str
    """What a client calls itself in subjects."""
    network: str
    options: dict[str, Any] = field(repr=False)
    """For nats-py's `connect`."""

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises ConfigError, whose text never quotes the URL."""
        try:
            scheme, _, rest = url.strip().partition("://")
            parts = urlsplit(f"//{rest}")
            login, _, places = parts.netloc.rpartition("@")
            servers = [urlsplit(f"//{each}") for each in places.split(",")]
            if scheme not in ("nats", "tls") or not all(each.hostname and each.port != 0 for each in servers):
                raise ValueError
        except ValueError:
            raise ConfigError(_FORM) from None
        given = _given(parts.query)
        user, colon, password = map(unquote, login.partition(":"))
        options: dict[str, Any] = {
            "servers": [f"{scheme}://{each.netloc}" for each in servers],
            **({"user": user, "password": password} if colon else {"token": user or None}),
            "user_credentials": given.get("creds"),
            "nkeys_seed": given.get("nkey"),
            "tls": _tls(given) if scheme == "tls" or given.keys() & {"ca", "cert", "key"} else None,
        }
        name = given.get("name") or (user if colon else "anonymous")
        hosts = tuple(each.hostname or "" for each in servers)
        return cls(f"{scheme}://{places}", hosts, name, unquote(parts.path.strip("/")), options)


def _given(query: str) -> dict[str, str]:
    given = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
    for name, value in given.items():
        if name not in _OPTIONS:
            hint = did_you_mean(name, _OPTIONS) or f"; it takes {', '.join(_OPTIONS)}"
            raise ConfigError(f"the NATS URL has an unknown option{hint}")
        if name in _FILES and not Path(value).is_file():
            raise ConfigError(
                f"the NATS URL's '{name}' should be the path of a file, and no such file exists"
            )
    return given


def _tls(given: dict[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=given.get("ca"))
        if "cert" in given:
            context.load_cert_chain(given["cert"], given.get("key"), password="")
    except OSError as error:
        raise ConfigError(f"the NATS URL's ca, cert or key is not a usable PEM file: {error}") from None
    return context
