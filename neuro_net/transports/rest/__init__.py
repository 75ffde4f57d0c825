"""Our own HTTP API, under /v1."""

from neuro_net.transports.rest.routes import endpoints

__all__ = ["endpoints"]
