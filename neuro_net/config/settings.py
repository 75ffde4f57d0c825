"""The server's settings. Each is a flag and a NEURO_NET_* variable, read once."""

import os
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from neuro_net.errors import ConfigError

PREFIX = "NEURO_NET_"


def setting(default: Any, help: str, **bounds: float) -> Any:
    return field(default=default, metadata={"help": help, **bounds})


@dataclass(frozen=True, kw_only=True)
class Settings:
    registry: str | None = setting(None, "A manifest, a folder or one network file.")
    reload: bool = setting(True, "Reload networks when their files are saved.")
    middleware: str | None = setting(None, "A file whose `middleware` list wraps every network.")

    host: str = setting("127.0.0.1", "The address to listen on. Any but loopback needs --auth.")
    grpc_port: int = setting(30011, "The gRPC port; 0 takes a free one.", ge=0, le=65535)
    auth: Literal["none"] | None = setting(None, "How clients prove who they are.")
    tls_cert: str | None = setting(None, "A PEM certificate chain, which turns TLS on.")
    tls_key: str | None = setting(None, "The certificate's PEM private key.")
    grace_seconds: float = setting(30.0, "How long running turns get to finish at shutdown.", ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = setting("info", "The least severe log shown.")

    max_message_bytes: int = setting(32 * 2**20, "The largest request or event.", gt=0, lt=2**31)
    max_turns: int = setting(4096, "Turns in flight.", gt=0)
    max_turn_seconds: float = setting(3600.0, "The longest that a turn may take.", gt=0)
    max_model_calls: int = setting(1000, "Model calls in one turn.", gt=0)
    max_depth: int = setting(32, "Agents and tools nested in one turn.", gt=0)
    max_threads: int = setting(64, "Threads that run synchronous tools and hooks.", gt=0)
    max_buffered_events: int = setting(10_000, "Events held for a client that reads too slowly.", gt=0)

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Take each setting from `given`, else from the environment, else its default."""
        from pydantic import TypeAdapter, ValidationError  # Late, to keep `--help` quick.

        names = [each.name for each in fields(cls)]
        if unknown := sorted(given.keys() - names):
            raise ConfigError(*(f"there is no setting '{name}'" for name in unknown))
        values = {name: value for name in names if (value := os.environ.get(PREFIX + name.upper()))}
        values |= {name: value for name, value in given.items() if value is not None}
        try:
            return TypeAdapter(cls).validate_python(values)
        except ValidationError as error:
            raise ConfigError(*(f"{spell(str(e['loc'][0]))}: {e['msg']}" for e in error.errors())) from None


def spell(name: str) -> str:
    """Name a setting as users write it."""
    return f"--{name.replace('_', '-')} ({PREFIX}{name.upper()})"
