"""Real Postgres and Redis servers on free loopback ports, and fixtures for every kind of store.

In a folder's conftest.py: `from store_servers import *`. A server starts when a test first asks for it.
"""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

__all__ = ["durable_store_url", "postgres_server", "redis_server", "store_server", "store_url"]

PASSWORD = "not-for-logs"


def find(program, *folders):
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    if found := shutil.which(program, path=path):
        return Path(found).resolve()
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """Keeps its port and its data across `kill` or `stop`, and `start`."""

    stop_signal = signal.SIGTERM

    def __init__(self, **user):
        # Not pytest's folder, which another user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="neuro-net-test-"))
        self.port = free_port()
        self.process = None
        self.user = user
        self.numbers = itertools.count(1)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        """Return once it answers. Does nothing if it is running."""
        if self.process and self.process.poll() is None:
            return
        log = self.folder / "log"
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdout=output, stderr=output, **self.user
            )
        deadline = time.monotonic() + 60
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                pytest.fail(f"The server did not start:\n{log.read_text()}")
            time.sleep(0.02)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    def kill(self):
        """As a crash would."""
        family = self._freeze()
        self._signal(family, signal.SIGKILL)
        self.process.wait()
        for member in family:
            with suppress(psutil.NoSuchProcess):
                while member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.01)

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers."""
        family = self._freeze()
        try:
            yield
        finally:
            self._signal(family, signal.SIGCONT)

    def _freeze(self):
        if self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        parent.suspend()
        family = [parent, *parent.children()]
        self._signal(family, signal.SIGSTOP)
        return family

    def _signal(self, family, number):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)


class Postgres(Server):
    """Its URLs are for an ordinary role that owns its database, so row-level security applies."""

    stop_signal = signal.SIGINT

    def __init__(self):
        pytest.importorskip("psycopg")
        # Debian keeps the programs outside PATH.
        self.programs = find(
            "initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        ).parent
        super().__init__()
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        command = [self.programs / "initdb", "data", "-U", "admin", "-A", "trust", "--no-sync", "--no-locale"]
        subprocess.run(
            [*command, "-E", "UTF8"], cwd=self.folder, check=True, capture_output=True, **self.user
        )

    def __enter__(self):
        self.start()
        self.execute(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")
        return self

    def command(self):
        return [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

    def answers(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            return self.execute("SELECT 1")

    def execute(self, statement, url=None):
        """As the superuser, in the database of `url` if one is given."""
        import psycopg

        with psycopg.connect(url or self._url("postgres"), user="admin", autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_url(self):
        name = f"test_{next(self.numbers)}"
        self.execute(f"CREATE DATABASE {name} OWNER app")
        return self._url(name)

    def drop_connections(self):
        self.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'app'")

    def _url(self, database):
        return f"postgresql://app:{PASSWORD}@127.0.0.1:{self.port}/{database}"


class Redis(Server):
    def __init__(self):
        pytest.importorskip("redis")
        find("redis-server")
        super().__init__()

    def command(self):
        settings = {"bind": "127.0.0.1", "port": self.port, "requirepass": PASSWORD, "databases": 4096}
        settings |= {"appendonly": "yes", "appendfsync": "always", "save": ""}
        return [
            "redis-server",
            *(word for name, value in settings.items() for word in (f"--{name}", str(value))),
        ]

    def answers(self):
        import redis

        with suppress(redis.ConnectionError):
            return self.execute("PING")

    def execute(self, *command, url=None):
        import redis

        with redis.Redis.from_url(url or self._url(0)) as client:
            return client.execute_command(*command)

    def new_url(self):
        return self._url(next(self.numbers))

    def drop_connections(self):
        self.execute("CLIENT", "KILL", "TYPE", "normal")

    def _url(self, database):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/{database}"


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(params=["postgres", "redis"])
def store_server(request):
    """A server that the test may stop, kill or freeze. `new_url()` gives an empty database."""
    server = request.getfixturevalue(f"{request.param}_server")
    yield server
    server.start()


def new_url(request, tmp_path):
    if request.param == "memory":
        return "memory://"
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store/store.db"
    server = request.getfixturevalue(f"{request.param}_server")
    server.start()
    return server.new_url()


@pytest.fixture(params=["memory", "sqlite", "postgres", "redis"])
def store_url(request, tmp_path):
    return new_url(request, tmp_path)


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def durable_store_url(request, tmp_path):
    return new_url(request, tmp_path)
