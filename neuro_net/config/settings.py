"""The server's settings. Each is a flag and a NEURO_NET_* variable, read once."""

import os
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, Self

from neuro_net.errors import ConfigError

PREFIX = "NEURO_NET_"


def setting(default: Any, help: str, *also: str, **bounds: float) -> Any:
    """`also` names neuro-san's variables for it, which count when ours is not set."""
    finite = {"allow_inf_nan": False} if isinstance(default, float) else {}
    return field(default=default, metadata={"help": help, "also": also, **finite, **bounds})


@dataclass(frozen=True, kw_only=True)
class Settings:
    registry: str | None = setting(None, "A manifest, a folder or one network file.")
    reload: bool = setting(True, "Reload networks when their files are saved.")
    middleware: str | None = setting(None, "A file whose `middleware` list wraps every network.")
    tool_path: str | None = setting(None, "Where coded tools are, separated like PATH.", "AGENT_TOOL_PATH")
    tool_path_only: bool = setting(False, "Take coded tools from there alone.", "AGENT_TOOL_PATH_ONLY")
    llm_info_file: str | None = setting(None, "A file that describes more models.", "AGENT_LLM_INFO_FILE")
    toolbox_info_file: str | None = setting(None, "A file of toolbox entries.", "AGENT_TOOLBOX_INFO_FILE")
    mcp_servers_info_file: str | None = setting(
        None, "A file of MCP servers' headers.", "MCP_SERVERS_INFO_FILE"
    )

    store: str | None = setting(None, "A sqlite://, postgresql://, redis:// or memory:// URL.")
    secret_key: str | None = setting(None, "Encrypts stored sly_data. Made for you beside a SQLite file.")
    session_days: float = setting(0.0, "Days that an idle session is kept; 0 is for ever.", ge=0)
    max_reservations: int = setting(
        1000, "Temporary networks for each tenant.", "AGENT_MAX_TEMP_NETWORKS", ge=0
    )
    reservations_allow: str = setting(
        "", "Classes, Class:arg and URLs that reservations may name, with commas."
    )

    host: str = setting("127.0.0.1", "The address to listen on. Any but loopback needs --auth.")
    grpc_port: int = setting(30011, "The gRPC port; 0 takes a free one.", ge=0, le=65535)
    http_port: int = setting(
        8080, "The HTTP port; 0 takes a free one.", "AGENT_HTTP_PORT", "AGENT_PORT", ge=0, le=65535
    )
    allowed_origins: str = setting("", "Web origins that may call the HTTP port, comma-separated.")
    forwarded_headers: str = setting(
        "request_id user_id",
        "Headers that tools get in sly_data.request_metadata.",
        "AGENT_FORWARDED_REQUEST_METADATA",
    )
    auth: Literal["keys", "jwt", "none"] | None = setting(None, "How clients prove who they are.")
    access_file: str | None = setting(None, "Roles and tenants. Default: the project's access.hocon.")
    jwt_issuer: str | None = setting(None, "The `iss` of tokens, for --auth jwt.")
    jwt_audience: str | None = setting(None, "The `aud` of tokens.")
    jwt_keys_url: str | None = setting(None, "The issuer's JWKS. Default: from its OpenID configuration.")
    jwt_tenant_claim: str = setting("tenant", "The claim that names the tenant, or `none`.")
    tls_cert: str | None = setting(None, "A PEM certificate chain, which turns TLS on.")
    tls_key: str | None = setting(None, "The certificate's PEM private key.")
    nats: str | None = setting(None, "A nats:// or tls:// URL, at which networks with `mesh` join the mesh.")
    mesh_key: str | None = setting(None, "The PEM Ed25519 key with which this server vouches for callers.")
    mesh_trust: str | None = setting(None, "A file of peers' public keys, and what each may vouch for.")
    workers: int = setting(
        1, "Processes that share the ports and the store.", "AGENT_HTTP_SERVER_INSTANCES", ge=1, le=256
    )
    grace_seconds: float = setting(30.0, "How long running turns get to finish at shutdown.", ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = setting("info", "The least severe log shown.")
    log_format: Literal["text", "json"] = setting("text", "The form of log lines.")
    otel: bool = setting(False, "Make OpenTelemetry spans. On if an OTLP endpoint is set.")
    otel_text: bool = setting(False, "Put in spans the message text that middleware let through.")

    max_message_bytes: int = setting(32 * 2**20, "The largest request or event.", gt=0, lt=2**31)
    max_turns: int = setting(4096, "Turns in flight.", "AGENT_MAX_CONCURRENT_REQUESTS", gt=0)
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
        values = {each.name: value for each in fields(cls) if (value := _from_environment(each))}
        values |= {name: value for name, value in given.items() if value is not None}
        try:
            return TypeAdapter(cls).validate_python(values)
        except ValidationError as error:
            raise ConfigError(*(f"{spell(str(e['loc'][0]))}: {e['msg']}" for e in error.errors())) from None


def _from_environment(setting: Field[Any]) -> str | None:
    if own := os.environ.get(PREFIX + setting.name.upper()):
        return own
    # To neuro-san 0 and -1 mean "no limit", which here is the default limit.
    others = map(os.environ.get, setting.metadata["also"])
    return next((value for value in others if value and value not in ("0", "-1")), None)


def spell(name: str) -> str:
    """Name a setting as users write it."""
    return f"--{name.replace('_', '-')} ({PREFIX}{name.upper()})"
