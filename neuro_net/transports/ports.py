"""Hosts' addresses, and taking a port on all of them: for one server, or for the workers that share it."""

import errno
import ipaddress
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from neuro_net.config.settings import Settings, spell
from neuro_net.errors import ConfigError

_held: set[int] = set()
"""The ports that a supervisor holds. Its workers inherit this."""


def resolve(host: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ConfigError(f"{spell('host')}: '{host}' is not a known name or an IP address") from None
    return list(dict.fromkeys(str(each[4][0]) for each in found))


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host and "[" not in host else f"{host}:{port}"


def is_local(host: str) -> bool:
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return ip.is_loopback or ip.is_unspecified


def is_shared(port: int) -> bool:
    return port in _held


@contextmanager
def explained(settings: Settings, setting: str) -> Iterator[None]:
    """Turn a failure to take the port of that setting into a ConfigError."""
    try:
        yield
    except (OSError, RuntimeError) as error:  # gRPC raises the second, and does not say why.
        number = getattr(error, "errno", None) or errno.EADDRINUSE
        place, blamed = join(settings.host, getattr(settings, setting)), setting
        if number == errno.EADDRNOTAVAIL:
            blamed = "host"
        raise ConfigError(
            f"cannot listen on {place}: {os.strerror(number)}; change {spell(blamed)}"
        ) from None


def bind(ips: Sequence[str], port: int, *, listen: bool = True) -> list[socket.socket]:
    """One socket for each usable address, all on the same port. Raises OSError."""
    sockets, shared = [], is_shared(port)
    with ExitStack() as opened:
        for ip in ips:
            try:
                bound = opened.enter_context(_bound(ip, port, shared))
            except OSError as error:
                # Containers often have ::1 in their hosts file, with IPv6 turned off.
                if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    continue
                raise
            if listen:
                bound.listen()
            sockets.append(bound)
            port = bound.getsockname()[1]
        if not sockets:
            raise OSError(errno.EADDRNOTAVAIL, "no usable address")
        opened.pop_all()
    return sockets


def usable(ips: Sequence[str], port: int) -> list[str]:
    """The addresses on which the port could be taken. Raises OSError."""
    with ExitStack() as opened:
        # On a shared port, a socket that listened would be handed clients.
        return [opened.enter_context(each).getsockname()[0] for each in bind(ips, port, listen=False)]


@contextmanager
def hold(ips: Sequence[str], port: int) -> Iterator[int]:
    """Keep a port that nothing else uses for this process's workers, also while none of them listens."""
    with ExitStack() as holding:
        with ExitStack() as probing:
            # Listening alone proves that the port is free. It ends once a silent socket has taken over.
            probes = [probing.enter_context(each) for each in bind(ips, port)]
            for probe in probes:
                ip, port, *_ = probe.getsockname()
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
                holder = holding.enter_context(_bound(ip, port, shared=True))
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)  # Or others could listen.
        _held.add(port)
        holding.callback(_held.discard, port)
        yield port


def _bound(ip: str, port: int, shared: bool) -> socket.socket:
    with ExitStack() as opened:
        made = opened.enter_context(socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET))
        if os.name == "posix":  # On Windows it would take a port that is in use.
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if shared:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        if ip == "::":  # IPv4 too, as gRPC does.
            made.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        made.bind((ip, port))
        opened.pop_all()
    return made
