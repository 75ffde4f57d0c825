"""neuro-san, from PyPI, in an environment of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.workloads import BenchmarkError

VERSION = "0.7.15"

# neuro-san has no setting for its address, and would listen on every interface.
LAUNCHER = """
import runpy, tornado.netutil as netutil
bind = netutil.bind_sockets
netutil.bind_sockets = lambda port, address=None, *args, **options: bind(port, "127.0.0.1", *args, **options)
runpy.run_module("neuro_san.service.main_loop.server_main_loop", run_name="__main__")
"""


def install(cache: Path, python: str) -> Path:
    """Return the environment's interpreter, having built the environment with `python` if need be."""
    home = cache.resolve() / f"neuro-san-{VERSION}"
    interpreter, finished = home / "bin" / "python", home / "installed"
    if finished.exists() and interpreter.exists():
        return interpreter
    if not shutil.which(python):
        raise BenchmarkError(f"neuro-san needs Python 3.12, and '{python}' was not found; give --peer-python")
    print(f"Installing neuro-san {VERSION} in {home}", file=sys.stderr)
    try:
        subprocess.run([python, "-m", "venv", "--clear", home], check=True)
        pip = [str(interpreter), "-I", "-m", "pip", "install", "--quiet", f"neuro-san=={VERSION}"]
        subprocess.run(pip, check=True, stdout=sys.stderr)
    except subprocess.CalledProcessError as error:
        raise BenchmarkError(f"neuro-san did not install; is --peer-python Python 3.12? {error}") from None
    finished.touch()
    return interpreter
