"""Decides which network a chat opens."""

from itertools import chain

from neuro_net.cli.target import Connection
from neuro_net.console.terminal import Terminal
from neuro_net.descriptions import NetworkInfo
from neuro_net.errors import Code, ConfigError, TurnError, did_you_mean

_TOUR_PROVIDERS = ("openai", "anthropic", "gemini")
"""Those of the fallbacks in tour.hocon."""


async def choose(
    name: str | None, connection: Connection, terminal: Terminal, *, may_ask: bool
) -> NetworkInfo | None:
    """Describe the named network, or the one to open by default. None means that the person left."""
    if name is None and connection.bundled:
        name = _tour(terminal)
    if name is None and (name := await _default(connection, terminal, may_ask)) is None:
        return None
    try:
        return await connection.client.describe(name)
    except TurnError as error:
        if error.code is Code.BROKEN_NETWORK and name in connection.problems:
            raise ConfigError(*connection.problems[name]) from None
        if error.code is not Code.NOT_FOUND:
            raise
    known = _names(connection, await connection.client.list())
    raise ConfigError(f"there is no network '{name}'{did_you_mean(name, known)}", _enumerate(known))


async def _default(connection: Connection, terminal: Terminal, may_ask: bool) -> str | None:
    networks = await connection.client.list()
    # Broken networks count, so that a slip in one file never sends a message to another network.
    known = _names(connection, networks)
    if len(known) == 1:
        return known[0]
    if not networks:
        raise ConfigError(*chain(*connection.problems.values()), "there is no network to chat with")
    if not may_ask:
        raise ConfigError("name a network: neuro-net chat NETWORK", _enumerate(known))

    from neuro_net.console.interactive import choose_network

    return await choose_network(terminal, networks)


def _names(connection: Connection, networks: list[NetworkInfo]) -> list[str]:
    return sorted({network.name for network in networks} | connection.problems.keys())


def _enumerate(names: list[str]) -> str:
    return f"the networks are: {', '.join(names)}" if names else "no network is listed"


def _tour(terminal: Terminal) -> str:
    from neuro_net.runtime.models.providers import PROVIDERS, providers_with_keys

    providers = [PROVIDERS[name] for name in _TOUR_PROVIDERS]
    with_keys = [provider for provider in providers if provider.name in providers_with_keys()]
    if any(provider.installed for provider in with_keys):
        return "tour"
    if with_keys:
        extra = with_keys[0].extra
        advice = f"Your {with_keys[0].name} key {with_keys[0].install_hint}, or make chat EXTRAS={extra}"
    else:
        keys = ", ".join(provider.variables["api_key"][0] for provider in providers)
        advice = f"For a real one, set one of {keys}\nin the environment or in .env."
    terminal.note(f"The tour runs on a scripted offline model.\n{advice}\n", "yellow")
    return "tour_offline"
