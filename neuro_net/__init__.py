"""Networks of AI agents, described in HOCON and guarded by LangChain middleware."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neuro_net.client import Client, SyncClient
    from neuro_net.coded_tool import CodedTool, tool
    from neuro_net.config.builder import NetworkBuilder, Use
    from neuro_net.errors import ConfigError, NeuroNetError, TurnError
    from neuro_net.network import Network
    from neuro_net.runtime.middleware.factory import MiddlewareFactory

__all__ = [
    "Client",
    "CodedTool",
    "ConfigError",
    "MiddlewareFactory",
    "Network",
    "NetworkBuilder",
    "NeuroNetError",
    "SyncClient",
    "TurnError",
    "Use",
    "tool",
]

# LangChain and gRPC take a second to import, which `--help` and a tool's module need not pay.
_HOMES = {
    "Client": "client",
    "CodedTool": "coded_tool",
    "ConfigError": "errors",
    "MiddlewareFactory": "runtime.middleware.factory",
    "Network": "network",
    "NetworkBuilder": "config.builder",
    "Use": "config.builder",
    "NeuroNetError": "errors",
    "SyncClient": "client",
    "TurnError": "errors",
    "tool": "coded_tool",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
