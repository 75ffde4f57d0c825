import os

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

KIT = '''
    import asyncio
    import logging

    from neuro_net import tool

    log = logging.getLogger("shop")

    @tool
    def look(sly_data: dict) -> str:
        """Find an address."""
        return f"kim@example.org, pin {sly_data.get('pin')}"

    @tool
    def fail(sly_data: dict) -> str:
        """Raise."""
        raise KeyError(f"lee@example.org {sly_data.get('pin')}")

    @tool
    async def wait(progress_reporter) -> str:
        """Never end."""
        progress_reporter.report("waiting")
        await asyncio.Event().wait()

    @tool
    async def reserve(reservationist) -> str:
        """Deploy a network."""
        reservation = await reservationist.reserve(60, prefix="tutor")
        await reservationist.deploy_one(reservation, {"agents": [{"name": "tutor", "instructions": "Teach"}]})
        return reservation.id

    @tool
    def chatter() -> str:
        """Log from a thread."""
        log.warning("tool \\x1b[2J\\nnext line", extra={"order": 7})
        return "logged"
'''


@pytest.fixture(autouse=True)
def kit(project, clean_environment):
    for name in [name for name in os.environ if name.startswith(("OTEL_EXPORTER", "OTEL_SDK", "PROMETHEUS"))]:
        del os.environ[name]
    project.write({"kit.py": KIT})


@pytest.fixture
def provider(monkeypatch):
    """A program's own provider. The global one can be set only once, so this stands in for it."""
    provider = TracerProvider(shutdown_on_exit=False)
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return provider


@pytest.fixture
def spans(provider):
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return exporter.get_finished_spans
