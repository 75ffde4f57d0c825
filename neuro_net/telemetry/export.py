"""Sends the process's spans over OTLP, as the standard variables say."""

import os
from importlib import import_module
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from neuro_net.errors import ConfigError

_PACKAGES = {"http/protobuf": "http", "grpc": "grpc"}
_PROTOCOL_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")


class _Provider(TracerProvider):
    def get_tracer(self, instrumenting_module_name: str, *args: Any, **kwargs: Any) -> trace.Tracer:
        if instrumenting_module_name == "mcp-python-sdk":  # Its spans quote other servers' errors, unmasked.
            return trace.NoOpTracer()
        return super().get_tracer(instrumenting_module_name, *args, **kwargs)


def start_exporting() -> None:
    """The provider is the global one, so that users' own spans go too. It flushes when the process exits."""
    protocol = next(filter(None, map(os.environ.get, _PROTOCOL_VARIABLES)), "http/protobuf").strip()
    if protocol not in _PACKAGES:
        raise ConfigError(f"OTEL_EXPORTER_OTLP_PROTOCOL: '{protocol}' is not one of {', '.join(_PACKAGES)}")
    exporting = import_module(f"opentelemetry.exporter.otlp.proto.{_PACKAGES[protocol]}.trace_exporter")
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: "neuro-net"}))
    provider = _Provider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(exporting.OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
