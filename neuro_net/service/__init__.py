"""Decides which networks exist and who may run them, whatever the transport."""

from neuro_net.service.catalog import Report, validate
from neuro_net.service.service import Service

__all__ = ["Report", "Service", "validate"]
