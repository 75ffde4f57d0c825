"""Who may vouch for whom. Each server signs with a key of its own, and lists the keys that it believes."""

import base64
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import Field

from neuro_net.config.checker import Checker, keys_of
from neuro_net.config.documents import read_document
from neuro_net.config.schema import Names, Spec
from neuro_net.config.settings import Settings, spell
from neuro_net.context import ANONYMOUS, Caller
from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.runtime.mesh.contract import Address
from neuro_net.stores.vault import Vault
from neuro_net.transports.nats.wire import Identity


class Grant(Spec):
    """What the holder of one key may claim."""

    public_key: str
    networks: Names = Field(min_length=1)
    tenants: Names = Field(min_length=1)
    scopes: Names = ("agents:*:run",)


class Trust:
    @classmethod
    async def load(cls, settings: Settings, vault: Vault) -> Self:
        """Raises ConfigError. Without a key in the settings, replicas derive the same one."""
        if settings.mesh_key:
            return cls(settings, _private_key(settings.mesh_key))
        # A server that only has the same secret key, and lets in other callers, is no replica.
        seed = await vault.derive(f"mesh:{settings.auth}:{settings.store}")
        return cls(settings, Ed25519PrivateKey.from_private_bytes(seed))

    def __init__(self, settings: Settings, key: Ed25519PrivateKey) -> None:
        self._key = key
        self.public_key = _text(self._key.public_key())
        self._is_open = not settings.mesh_trust and settings.auth in (None, "none")
        # Replicas share a key, and a server's own networks may call each other.
        own = Grant(public_key=self.public_key, networks=("*.*",), tenants=("*",), scopes=("admin",))
        self._grants = [own, *(_grants(Path(settings.mesh_trust)) if settings.mesh_trust else ())]
        self._keys = {each.public_key: _public_key(each.public_key) for each in self._grants}

    def sign(self, statement: bytes) -> str:
        return self._key.sign(statement).hex()

    def admit(
        self, sender: Address, key: str, signature: str, statement: bytes, identity: Identity | None
    ) -> Identity | None:
        """Return as much of the identity as the sender may vouch for. Raises TurnError."""
        if key not in self._keys:
            if self._is_open and (identity is None or _is_nobody(identity)):
                return identity
            raise _refusal(f"the key of {sender} is not in this server's {spell('mesh_trust')}")
        try:
            self._keys[key].verify(bytes.fromhex(signature), statement)
        except (InvalidSignature, ValueError):
            raise _refusal(f"the signature of {sender} does not fit this request") from None
        grants = [g for g in self._grants if g.public_key == key and any(map(sender.matches, g.networks))]
        if not grants:
            raise _refusal(f"the key that signed this may not speak for {sender}")
        if identity is None:
            return None
        for grant in grants:
            if any(fnmatchcase(identity.tenant, each) for each in grant.tenants):
                return replace(identity, scopes=_within(identity.scopes, frozenset(grant.scopes)))
        raise _refusal(f"{sender} may not vouch for the tenant {identity.tenant[:100]!r}")


def _is_nobody(identity: Identity) -> bool:
    """Any other is refused, since running it as nobody would mix its data with other callers'."""
    return (identity.tenant, identity.subject, identity.claims) == (ANONYMOUS.tenant, ANONYMOUS.subject, {})


def _within(claimed: frozenset[str] | None, limit: frozenset[str]) -> frozenset[str] | None:
    if "admin" in limit:
        return claimed
    both = {*filter(Caller(scopes=limit).may, claimed or ()), *filter(Caller(scopes=claimed).may, limit)}
    return frozenset(both - {"admin"})


def _refusal(reason: str) -> TurnError:
    return TurnError(Code.UNAUTHENTICATED, reason)


def _private_key(file: str) -> Ed25519PrivateKey:
    try:
        key: Any = serialization.load_pem_private_key(Path(file).read_bytes(), None)
    except OSError as error:
        raise ConfigError(f"{spell('mesh_key')}: cannot read the file: {error.strerror}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise ConfigError(f"{spell('mesh_key')}: {file} is not from `openssl genpkey -algorithm ed25519`")
    return key


def _text(key: Ed25519PublicKey) -> str:
    """The middle line of the PEM form."""
    der = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return base64.b64encode(der).decode()


def _public_key(text: str) -> Ed25519PublicKey:
    """Raises ValueError."""
    lines = (line.strip() for line in text.splitlines() if "-----" not in line)
    key = serialization.load_der_public_key(base64.b64decode("".join(lines), validate=True))
    if not isinstance(key, Ed25519PublicKey):
        raise ValueError
    return key


def _grants(file: Path) -> list[Grant]:
    document, checker, grants = read_document(file.absolute(), file.absolute().parent), Checker(), []
    top = checker.block(document.data, document.source, "the file", ("peers", *document.referenced))
    for written, place in checker.items(top.get("peers"), document.source.at("peers"), "'peers'"):
        if grant := checker.build(Grant, checker.block(written, place, "a peer", keys_of(Grant)), place):
            try:
                grants.append(grant.model_copy(update={"public_key": _text(_public_key(grant.public_key))}))
            except (ValueError, UnsupportedAlgorithm):
                checker.error(place.at("public_key"), "'public_key' is not an Ed25519 key in PEM form")
    if checker.errors:
        raise ConfigError(*checker.problems)
    return grants
