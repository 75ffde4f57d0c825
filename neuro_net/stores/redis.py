"""The Redis store. Each operation is one run of redis.lua, so others never see half of it."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha1
from importlib.resources import files
from typing import Any

import orjson
from redis import ConnectionPool, exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from neuro_net.errors import ConfigError
from neuro_net.stores import layout, threaded
from neuro_net.stores.base import Key, Put, Record
from neuro_net.stores.layout import Position, Step, escape, unescape
from neuro_net.stores.threaded import FULL, REFUSED, SLOW, UNREACHABLE, StoreError

logger = logging.getLogger(__name__)

_SCRIPT = files("neuro_net.stores").joinpath("redis.lua").read_bytes()
_SCRIPT_ID = sha1(_SCRIPT, usedforsecurity=False).hexdigest()
_IDLE = 1.0
"""Seconds after which a connection is tried before it is trusted with a write."""


class RedisLink:
    def __init__(self, url: str) -> None:
        self._connection = _connection(url)
        self._used = time.monotonic()
        try:
            self._check_format()
        except BaseException:
            self.close()
            raise

    def check(self) -> None:
        self._check_format()
        safe = {b"appendonly": b"yes", b"appendfsync": b"always"}
        risks = [name for name, value in safe.items() if self._setting(name) not in (None, value)]
        if self._setting(b"maxmemory-policy", b"").startswith(b"allkeys"):
            risks.append(b"maxmemory-policy")
        if risks:
            logger.warning(
                "Redis can lose stored turns because of its %s. "
                "Set appendonly yes, appendfsync always and maxmemory-policy noeviction.",
                b" and ".join(risks).decode(),
            )

    def get(self, key: Key, address: bytes) -> Record | None:
        with _translating():
            fields = self._script("get", address.hex())
        return _record(key.tenant, key.kind, fields)[1] if fields else None

    def log(self, key: Key, address: bytes, start: int) -> list[bytes]:
        with _translating():
            return list(self._script("log", address.hex(), start))

    def write(self, steps: Sequence[Step], version: int) -> None:
        changes = orjson.dumps([_describe(step) for step in steps])
        data = [part for put, _ in steps if isinstance(put, Put) for part in (put.value, *put.append)]
        with _translating():
            # can_read raises if the server has hung up. A firewall that forgot us shows only on sending.
            if self._connection.can_read() or time.monotonic() - self._used > _IDLE:
                self._command("PING")
        with _translating(writing=True):
            refused = self._script("write", version, layout.FORMAT, changes, *data)
        if refused:
            raise layout.conflict(steps[refused - 1].change.key)

    def browse(
        self, tenant: str, kind: str, owner: str | None, start: Position, count: int
    ) -> list[tuple[Position, Record]]:
        with _translating():
            found = self._script("browse", layout.shelf(tenant, kind, owner).hex(), str(start), count)
        return [_record(tenant, kind, fields) for fields in found]

    def sweep(self, count: int) -> int:
        with _translating():
            return int(self._script("sweep", count))

    def close(self) -> None:
        self._connection.disconnect()

    def _check_format(self) -> None:
        with _translating():
            layout.check_format(int(self._command("GET", "neuro_net:format") or 0))

    def _setting(self, name: bytes, default: bytes | None = None) -> Any:
        # Hosted services often forbid CONFIG.
        with _translating(), suppress(exceptions.ResponseError):
            if found := self._command("CONFIG", "GET", name):
                return found[name] if isinstance(found, dict) else found[1]
        return default

    def _script(self, operation: str, *arguments: str | bytes | int) -> Any:
        try:
            return self._command("EVALSHA", _SCRIPT_ID, 0, operation, time.time(), *arguments)
        except exceptions.NoScriptError:
            return self._command("EVAL", _SCRIPT, 0, operation, time.time(), *arguments)

    def _command(self, *words: str | bytes | float) -> Any:
        self._connection.send_command(*words)
        reply = self._connection.read_response(disable_decoding=True)
        self._used = time.monotonic()
        return reply


def _connection(url: str) -> Any:
    with suppress(TypeError, ValueError, exceptions.RedisError):  # Their messages may quote the URL.
        pool = ConnectionPool.from_url(
            url,
            socket_timeout=threaded.PATIENCE,
            socket_connect_timeout=threaded.PATIENCE,
            socket_keepalive=True,
            retry=Retry(NoBackoff(), 0),
        )
        return pool.make_connection()
    raise ConfigError("The store's Redis URL has an unknown option, or a bad port or value.")


@contextmanager
def _translating(writing: bool = False) -> Iterator[None]:
    try:
        yield
    except exceptions.TimeoutError as error:
        raise StoreError(SLOW, in_doubt=writing) from error
    except exceptions.AuthenticationError as error:
        raise StoreError("refused the user name or password") from error
    except exceptions.BusyLoadingError as error:
        raise StoreError("is still loading its data") from error
    except (exceptions.ConnectionError, OSError) as error:
        raise StoreError(UNREACHABLE, repeatable=True, in_doubt=writing) from error
    except exceptions.RedisError as error:
        raise StoreError(_refusal(error)) from error


def _refusal(error: exceptions.RedisError) -> str:
    # Redis 6 wraps an error in a script in one of its own.
    if isinstance(error, exceptions.OutOfMemoryError) or "OOM " in str(error):
        return FULL
    if "MISCONF" in str(error):
        return "cannot use its disk, which may be full"
    return "is read-only" if isinstance(error, exceptions.ReadOnlyError) else REFUSED


def _describe(step: Step) -> dict[str, str | int]:
    """A change without its bytes. Numbers that must stay exact are text, since Lua would round them."""
    change, position = step
    described: dict[str, str | int] = {"address": position.address.hex()}
    if change.expect is not None:
        described["expect"] = str(change.expect)
    if isinstance(change, Put):
        tenant, kind, name = change.key
        described.update(
            tenant=escape(tenant),
            kind=escape(kind),
            id=escape(name),
            owner=escape(change.owner),
            position=str(position),
            shelf=layout.shelf(tenant, kind).hex(),
            owner_shelf=layout.shelf(tenant, kind, change.owner).hex(),
            expires_at="" if change.expires_at is None else str(change.expires_at),
            entries=len(change.append),
        )
    return described


def _record(tenant: str, kind: str, fields: list[Any]) -> tuple[Position, Record]:
    place, name, value, version, owner, expires_at, log_length = fields
    position = Position.parse(place.decode())
    key = Key(tenant, kind, unescape(name.decode()))
    expiry = float(expires_at) if expires_at else None
    written = position.stamp / 1e6
    return position, Record(key, value, int(version), unescape(owner.decode()), written, expiry, log_length)
