"""Decides whether spans are made. If they are not, nothing is imported for them."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from neuro_net.config.settings import Settings, spell
from neuro_net.errors import ConfigError

if TYPE_CHECKING:
    from neuro_net.telemetry.spans import Tracer

log = logging.getLogger(__name__)

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_ADVICE = "spans need an extra: pip install 'neuro-net[otel]'"

incoming: ContextVar[Mapping[str, Any] | None] = ContextVar("incoming", default=None)
"""The headers of the request that is being answered, which may name a trace to continue."""


def open_tracer(settings: Settings) -> Tracer | None:
    """Use the program's own provider if it has set one, else make one if asked to. Raises ConfigError."""
    if _variable("OTEL_SDK_DISABLED") == "true":
        return None
    if not _has_provider():
        has_endpoint = any(map(_variable, _ENDPOINTS)) and _variable("OTEL_TRACES_EXPORTER") != "none"
        if not (settings.otel or has_endpoint):
            return None
        try:
            from neuro_net.telemetry.export import start_exporting

            start_exporting()
        except ImportError:
            if settings.otel:
                raise ConfigError(f"{spell('otel')}: {_ADVICE}") from None
            log.warning("an OTLP endpoint is set, but %s", _ADVICE)  # A cluster may set it for every program.
            return None
    from neuro_net.telemetry.spans import Tracer

    return Tracer(with_text=settings.otel_text)


def _has_provider() -> bool:
    if "opentelemetry.trace" not in sys.modules:
        return False
    from opentelemetry import trace

    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
