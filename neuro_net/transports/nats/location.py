"""Reads a NATS URL, which holds everything that is needed to connect."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from nats.aio.client import RawCredentials

from neuro_net.errors import ConfigError, did_you_mean
from neuro_net.transports.ports import is_local

_FILES = ("creds", "nkey", "ca", "cert", "key")
_OPTIONS = (*_FILES, "name")
_FORM = "a NATS URL is nats://[USER:PASSWORD@]HOST[:PORT], or the same with tls://"
_CREDS = re.compile(
    r"BEGIN NATS USER JWT-+\s+([\w.-]+)\s.*BEGIN USER NKEY SEED-+\s+(SU[A-Z2-7]{56})\s", re.DOTALL
)
_SEED = re.compile(r"\b(SU[A-Z2-7]{56})\b")


@dataclass(frozen=True)
class Location:
    label: str
    """The URL without its secrets."""
    servers: tuple[str, ...]
    name: str
    """What a client calls itself in subjects."""
    network: str
    has_login: bool
    _fixed: dict[str, Any] = field(repr=False)
    _given: dict[str, str] = field(repr=False)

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
        fixed: dict[str, Any] = {
            **({"user": user, "password": password} if colon else {"token": user or None}),
            "tls": _tls(given) if scheme == "tls" or given.keys() & {"ca", "cert", "key"} else None,
        }
        location = cls(
            label=f"{scheme}://{places}",
            servers=tuple(f"{scheme}://{each.netloc}" for each in servers),
            name=given.get("name") or (user if colon else "anonymous"),
            network=unquote(parts.path.strip("/")),
            has_login=bool(user or given.keys() & {"creds", "nkey", "cert"}),
            _fixed=fixed,
            _given=given,
        )
        location.options()
        return location

    @property
    def is_local(self) -> bool:
        return all(is_local(urlsplit(each).hostname or "") for each in self.servers)

    def options(self) -> dict[str, Any]:
        """For nats-py's `connect`. Keys are read each time, since they may be renewed. Raises ConfigError."""
        options = dict(self._fixed)
        if file := self._given.get("creds"):
            # nats-py misreads Windows line ends, and never returns from a file without these marks.
            jwt, seed = _read(file, "creds", _CREDS, "a user's JWT and seed").groups()
            marked = f"BEGIN NATS USER JWT\n{jwt}\nBEGIN USER NKEY SEED\n{seed}\n"
            options["user_credentials"] = RawCredentials(marked)
        if file := self._given.get("nkey"):
            options["nkeys_seed_str"] = _read(file, "nkey", _SEED, "a user's seed, which begins with SU")[1]
        return options


def _read(file: str, option: str, form: re.Pattern[str], wanted: str) -> re.Match[str]:
    try:
        found = form.search(Path(file).read_text("utf-8", errors="replace") + "\n")
    except OSError as error:
        raise ConfigError(f"the NATS URL's '{option}' cannot be read: {error.strerror}") from None
    if not found:
        raise ConfigError(f"the NATS URL's '{option}' should name a file that holds {wanted}")
    return found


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
