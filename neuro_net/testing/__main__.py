"""Serve a scripted model that improvises: it calls every tool offered, then answers from the last result."""

import argparse
import contextlib
import threading
from dataclasses import replace

from neuro_net.testing.endpoint import ScriptedEndpoint
from neuro_net.testing.script import Reply, Request, improvise


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m neuro_net.testing", description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="a loopback port (default: a free one)")
    parser.add_argument("--delay", type=float, default=0.0, help="seconds to wait before each reply")
    options = parser.parse_args()

    def script(request: Request) -> Reply:
        return replace(improvise(request), delay=options.delay)

    try:
        with ScriptedEndpoint(script, options.port, record=False) as endpoint:
            print(endpoint.url, flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                threading.Event().wait()
    except (OSError, OverflowError) as error:
        parser.error(f"cannot listen on port {options.port}: {error}")


if __name__ == "__main__":
    main()
