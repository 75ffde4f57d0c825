"""What a valid credential says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from neuro_net.errors import Code, TurnError


@dataclass(frozen=True, slots=True)
class Identity:
    tenant: str
    subject: str
    scopes: frozenset[str]
    roles: tuple[str, ...]
    trusted_until: float
    """When to check the credential again, in seconds since the epoch."""
    claims: Mapping[str, Any] = field(default_factory=dict)


def refusal(reason: str) -> TurnError:
    return TurnError(Code.UNAUTHENTICATED, reason)
