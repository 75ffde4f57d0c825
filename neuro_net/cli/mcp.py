"""`neuro-net mcp`."""

import signal

from neuro_net.cli.project import RegistryArgument, load_settings, log_to_stderr
from neuro_net.errors import ConfigError


def mcp(registry: RegistryArgument = None) -> None:
    """Offer a registry's networks as MCP tools, over standard input and output."""
    settings = load_settings(registry)
    log_to_stderr(settings.log_level)

    from neuro_net.runtime.outside.extras import lacking

    if advice := lacking("mcp"):
        raise ConfigError(f"this command {advice}")

    import asyncio

    from neuro_net.transports.mcp import stdio

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Or Ctrl-C would wait for the next line of input.
    asyncio.run(stdio.serve(settings))
