"""The peers, from PyPI, each in its own environment. tests/peers.py runs this file too, by its path."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

VERSION = "0.7.15"
AGNO_VERSION = "3.1.10"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "neuro-net")

# neuro-san has no setting for its address, and would listen on every interface.
LAUNCHER = """
import runpy, tornado.netutil as netutil
bind = netutil.bind_sockets
netutil.bind_sockets = lambda port, address=None, *args, **options: bind(port, "127.0.0.1", *args, **options)
runpy.run_module("neuro_san.service.main_loop.server_main_loop", run_name="__main__")
"""


def install(cache: Path = CACHE, python: str = "python3.12") -> Path:
    """Return the interpreter of neuro-san's environment, having built it with `python` if need be.

    Raises FileNotFoundError without that Python, and CalledProcessError if the build fails.
    """
    return _environment(cache / f"neuro-san-{VERSION}", python, [f"neuro-san=={VERSION}"])


def install_agno() -> Path:
    """With uvicorn's fast event loop and parser, as it would be deployed."""
    home = CACHE / f"agno-{AGNO_VERSION}-{sys.implementation.cache_tag}"
    return _environment(home, sys.executable, [f"agno[os,openai]=={AGNO_VERSION}", "uvloop", "httptools"])


def _environment(folder: Path, python: str, packages: list[str]) -> Path:
    home = folder.resolve()
    interpreter, finished = home / "bin" / "python", home / "installed"
    home.parent.mkdir(parents=True, exist_ok=True)
    with (home.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (finished.exists() and interpreter.exists()):
            builder = _interpreter(python)
            print(f"Installing {packages[0]} in {home}", file=sys.stderr)
            subprocess.run([builder, "-m", "venv", "--clear", home], check=True)
            pip = [str(interpreter), "-I", "-m", "pip", "install", "--quiet", *packages]
            subprocess.run(pip, check=True, stdout=sys.stderr)
            finished.touch()
    return interpreter


def _interpreter(python: str) -> str:
    """pyenv puts every version on PATH, as a shim that fails unless that version is chosen."""
    if shutil.which(python):
        command = [python, "-c", "import sys; print(sys.executable)"]
        environment = {**os.environ, "PYENV_VERSION": "3.12"}
        found = subprocess.run(command, env=environment, capture_output=True, text=True)
        if found.returncode == 0:
            return found.stdout.strip()
    raise FileNotFoundError(f"neuro-san needs Python 3.12, and '{python}' was not found")
