import subprocess
import sys
import traceback

import pytest

from neuro_net.errors import ConfigError
from neuro_net.stores import Key, Put, open_store

A = Key("acme", "session", "a")


async def test_the_default_store_is_made_by_the_first_write(connect, tmp_path):
    store = await connect(None)
    await store.check()
    found = await store.get(A), await store.log(A), await store.list("acme", "session"), await store.sweep()
    assert found == (None, [], ([], None), 0)
    assert not list(tmp_path.iterdir())
    await (await connect(None)).write(Put(A, b"value"))
    assert (await store.get(A)).value == b"value"
    folder = tmp_path / ".neuro-net"
    assert (folder / ".gitignore").read_text() == "*\n"
    assert not [path for path in (folder, *folder.iterdir()) if path.stat().st_mode & 0o077]


async def test_a_relative_path_starts_at_the_project(connect, tmp_path):
    await (await connect("sqlite:///my data/é #1.db")).write(Put(A, b"value"))
    assert (await (await connect(f"sqlite:///{tmp_path}/my data/é #1.db")).get(A)).value == b"value"


async def test_other_spellings(postgres_server, connect):
    url = postgres_server.new_url()
    await (await connect(url)).write(Put(A, b"value"))
    for scheme in ("postgres", "postgresql+psycopg", " POSTGRESQL"):
        assert await (await connect(url.replace("postgresql", scheme) + "?sslmode=disable\n")).get(A)


def test_an_unused_store_imports_no_driver(tmp_path):
    program = """if True:
        import asyncio, pathlib, sys
        from neuro_net.stores import open_store, scoped, vault
        vault.Vault(None, None, pathlib.Path())
        asyncio.run(open_store(None, pathlib.Path()).check())
        sys.exit(" ".join({"sqlalchemy", "redis", "psycopg", "cryptography"} & set(sys.modules)) or 0)
    """
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://app:hunter2@127.0.0.1/db",
        "app:hunter2@127.0.0.1",
        "host=127.0.0.1 password=hunter2",
        "postgresql://app:hunter2",
        "postgresql://app:x@hunter2@127.0.0.1:1/db",
        "postgresql://app:1/hunter2@127.0.0.1:1/db",
        "postgresql://app:hunter2%zz@127.0.0.1:1/db",
        "postgresql://app:hunter2@127.0.0.1:1/db?colour=red",
        "redis://:hunter2#@127.0.0.1:1",
        "redis://:hunter2@127.0.0.1:1/first",
        "redis://:hunter2@127.0.0.1:99999",
        "redis://:hunter2@127.0.0.1:1?colour=red",
        "sqlite://",
        "sqlite:///:memory:",
        "sqlite://store.db",
        "sqlite:///store.db?mode=ro",
        "memory://name",
    ],
)
async def test_a_bad_url_is_refused_without_its_password(connect, url):
    with pytest.raises(ConfigError, match="URL") as raised:
        await (await connect(url)).check()
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(("extra", "module"), [("postgres", "psycopg"), ("redis", "redis")])
def test_a_missing_extra_is_named(extra, module, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=rf"neuro-net\[{extra}\]"):
        open_store(f"{extra}://127.0.0.1:1", tmp_path)
