"""The gRPC server: its ports, TLS, health and reflection."""

import ssl
from collections.abc import Sequence
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from neuro_net.config.settings import Settings, spell
from neuro_net.errors import ConfigError
from neuro_net.service import Service
from neuro_net.transports import ports
from neuro_net.transports.grpc.servicer import AgentsServicer
from neuro_net.v1 import agents_pb2, agents_pb2_grpc

_AGENTS = agents_pb2.DESCRIPTOR.services_by_name["Agents"].full_name
# How long clients get to read their last event once every turn has ended.
_FLUSH_SECONDS = 1.0

_OPTIONS = (
    # A turn can be silent for minutes. Pings keep proxies from dropping it, and find clients that are gone.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
)


class GrpcListener:
    """Serves a Service from `start` to `stop`."""

    def __init__(self, service: Service, settings: Settings) -> None:
        self._settings = settings
        self._credentials = _credentials(settings)
        self._server = grpc.aio.server(
            options=(
                *_OPTIONS,
                ("grpc.so_reuseport", int(ports.is_shared(settings.grpc_port))),
                ("grpc.max_receive_message_length", settings.max_message_bytes),
                # By default gRPC cancels calls at random once 1,000 wait, before the Service can count them.
                ("grpc.server.max_pending_requests", 2 * settings.max_turns + 1000),
                ("grpc.server.max_pending_requests_hard_limit", 2 * settings.max_turns + 3000),
                # It also cancels, with no reason given, a call that a busy server has not taken up in 30 s.
                ("grpc.server_max_unrequested_time_in_server", 3600),
            )
        )
        self._health = health.aio.HealthServicer()
        servicer = AgentsServicer(service, settings.max_message_bytes)
        agents_pb2_grpc.add_AgentsServicer_to_server(servicer, self._server)  # type: ignore[no-untyped-call]
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            (_AGENTS, health.SERVICE_NAME, reflection.SERVICE_NAME), self._server
        )

    async def start(self, ips: Sequence[str]) -> str:
        """Listen on every address that the host has, and return HOST:PORT."""
        host, port = self._settings.host, self._settings.grpc_port
        with ports.explained(self._settings, "grpc_port"):
            # Given a name, gRPC would settle for any one of its addresses that is free.
            for ip in ports.usable(ips, port):
                if self._credentials:
                    port = self._server.add_secure_port(ports.join(ip, port), self._credentials)
                else:
                    port = self._server.add_insecure_port(ports.join(ip, port))
        await self._health.set(_AGENTS, health_pb2.HealthCheckResponse.SERVING)
        await self._server.start()
        return ports.join(host, port)

    async def announce_drain(self) -> None:
        await self._health.enter_graceful_shutdown()

    async def stop(self) -> None:
        await self._server.stop(_FLUSH_SECONDS)


def _credentials(settings: Settings) -> grpc.ServerCredentials | None:
    cert, key = settings.tls_cert, settings.tls_key
    if cert is None and key is None:
        return None
    if cert is None or key is None:
        raise ConfigError(f"TLS needs both {spell('tls_cert')} and {spell('tls_key')}")
    try:
        pair = Path(key).read_bytes(), Path(cert).read_bytes()
        # gRPC would report a bad pair as a port that it cannot bind.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise ConfigError(
            f"cannot use {cert} and {key} for TLS: they must be a PEM certificate chain "
            "and its own PEM private key, without a password"
        ) from None
    except OSError as error:
        raise ConfigError(f"cannot read the TLS file {error.filename}: {error.strerror}") from None
    return grpc.ssl_server_credentials([pair])
