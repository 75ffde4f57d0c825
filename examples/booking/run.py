"""Starts NATS and three servers, and chats with the hotel's desk through NATS. Arguments go to the chat."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
NEURO_NET = [sys.executable, "-m", "neuro_net"]
SETTINGS = {
    "GRPC_PORT": "0",
    "HTTP_PORT": "0",
    "STORE": "memory://",
    "GRACE_SECONDS": "1",
    "LOG_LEVEL": "error",
}
# Ctrl-C in the chat cancels a turn, and must not reach the servers.
APART: dict[str, Any] = {"start_new_session": True, "stdin": subprocess.DEVNULL}


def start(stack: ExitStack, *command: str, **options: Any) -> "subprocess.Popen[Any]":
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.terminate)
    return process


def start_nats(stack: ExitStack) -> str:
    if not (program := shutil.which("nats-server") or shutil.which("/usr/sbin/nats-server")):
        sys.exit("Install nats-server, or set NEURO_NET_NATS to the URL of one.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    start(stack, program, "--addr=127.0.0.1", f"--port={port}", stderr=subprocess.DEVNULL, **APART)
    return f"nats://127.0.0.1:{port}"


def main() -> int:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        url = os.environ.get("NEURO_NET_NATS") or start_nats(stack)
        os.environ.update(
            {f"NEURO_NET_{name}": value for name, value in SETTINGS.items()}, NEURO_NET_NATS=url
        )
        servers = [
            start(stack, *NEURO_NET, "serve", str(file), stdout=subprocess.PIPE, **APART)
            for file in HERE.glob("registries/*.hocon")
        ]
        if not all(server.stdout and server.stdout.readline() for server in servers):
            sys.exit("A server did not start.")
        signal.signal(signal.SIGINT, lambda *_: None)
        return start(stack, *NEURO_NET, "chat", "hotel.desk", "--server", url, *sys.argv[1:]).wait()


if __name__ == "__main__":
    sys.exit(main())
