import os
import shutil
import signal
import socket
import sys
import textwrap
from contextlib import AsyncExitStack

import pytest

import neuro_net
from neuro_net.testing import ScriptedEndpoint

PROVIDER_VARIABLES = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "AZURE_", "AWS_", "LANGSMITH_", "OTEL_")

# A shell starts a background job with SIGINT ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def require(program):
    """Return the program's path. Without it the test is skipped, except in CI."""
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


@pytest.fixture(name="require")
def require_fixture():
    return require


@pytest.fixture(autouse=True)
def clean_environment():
    """Keep the developer's keys and settings out of tests, and one test's .env out of the next."""
    saved = dict(os.environ)
    for name in saved:
        if name.startswith((*PROVIDER_VARIABLES, "NEURO_NET_", "AGENT_")):
            del os.environ[name]
    os.environ["NEURO_NET_HTTP_PORT"] = "0"
    yield
    os.environ.clear()
    os.environ.update(saved)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """A client that ignores its mock's address must not go on to a real host."""
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *args, **kwargs):
        name = host.decode() if isinstance(host, bytes) else host
        assert name in (None, "localhost", "::1", "::", "0.0.0.0", "0", "") or name.startswith("127."), (
            f"a test went for {name}"
        )
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)


@pytest.fixture
def endpoint(clean_environment):
    with ScriptedEndpoint() as endpoint:
        os.environ.update(OPENAI_BASE_URL=endpoint.url, OPENAI_API_KEY="sk-test-0123456789")
        yield endpoint


class Project:
    def __init__(self, root):
        self.root = root
        self.registries = root / "registries"
        self.registries.mkdir(parents=True)

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text), encoding="utf-8")
        return self


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project. Its modules are forgotten afterwards, so tests can reuse their names."""
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", os.getcwd())])  # noqa: PTH109
    project = Project(tmp_path / "project")
    before = set(sys.modules)
    yield project
    own = {path.stem for path in project.root.iterdir()}
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in own:
            del sys.modules[name]


@pytest.fixture
async def load(project, endpoint):
    """`await load(hocon, files, **settings)` opens a project whose network `main` is that text."""
    async with AsyncExitStack() as stack:

        async def load(hocon, files=None, **settings):
            project.write({"registries/main.hocon": hocon, **(files or {})})
            network = neuro_net.Network.load(project.registries, network="main", **settings)
            return await stack.enter_async_context(network)

        yield load
