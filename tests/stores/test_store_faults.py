import asyncio
import os
import resource
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing

import pytest
from store_servers import PASSWORD, Postgres

from neuro_net.errors import Code, ConfigError, TurnError
from neuro_net.stores import Delete, Key, Put, threaded

A = Key("acme", "session", "a")


def entry(text):
    return Put(A, b"", append=[text])


async def unavailable(call, words):
    with pytest.raises(TurnError, match=words) as raised:
        await call
    assert raised.value.code == Code.UNAVAILABLE
    assert PASSWORD not in raised.value.message
    return raised.value


async def test_a_killed_server_loses_nothing_and_is_found_again(store_server, connect, caplog):
    url = store_server.new_url()
    store, bystander = await connect(url), await connect(url)
    await store.write(entry(b"1"))
    await bystander.write(entry(b"2"))
    store_server.kill()
    for call in (store.get(A), store.write(entry(b"lost")), store.list("acme", "session"), store.sweep()):
        error = await unavailable(call, r"store cannot be reached\.$")
        assert error.error_id in caplog.text
    await unavailable(store.check(), str(store_server.port))
    assert PASSWORD not in caplog.text
    store_server.start()
    await store.write(entry(b"3"))
    await bystander.write(entry(b"4"))
    assert await store.log(A) == [b"1", b"2", b"3", b"4"]


async def test_dropped_idle_connections_go_unnoticed(store_server, connect):
    store = await connect(store_server.new_url())
    for round_ in range(1, 4):
        await asyncio.gather(*(store.write(entry(b"x")) for _ in range(8)))
        assert await asyncio.gather(*(store.log(A) for _ in range(8))) == [[b"x"] * 8 * round_] * 8
        store_server.drop_connections()


async def test_a_server_that_hangs(store_server, connect, monkeypatch):
    monkeypatch.setattr(threaded, "PATIENCE", 1.0)
    monkeypatch.setattr(threaded, "DEADLINE", 2.5)
    url = store_server.new_url()
    store, closed = await connect(url), await connect(url)
    await store.write(entry(b"1"))
    await closed.get(A)
    with store_server.frozen():
        calls = [closed.get(A), store.write(entry(b"2")), *(store.get(A) for _ in range(50))]
        await asyncio.gather(*(unavailable(call, "did not answer in time") for call in calls))
        await closed.aclose()
    monkeypatch.undo()
    await store.write(entry(b"3"))
    assert await store.log(A) in ([b"1", b"3"], [b"1", b"2", b"3"])


@asynccontextmanager
async def losing_replies(server, url, triggers):
    """A proxy that hangs up instead of passing on the reply to a request that holds a trigger."""

    async def serve(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", server.port)
        lose = asyncio.Event()

        async def forward():
            while request := await from_client.read(1 << 16):
                if triggers and triggers[0] in request:
                    triggers.pop()
                    lose.set()
                to_server.write(request)
            to_server.close()

        forwarding = asyncio.create_task(forward())
        while (reply := await from_server.read(1 << 16)) and not lose.is_set():
            to_client.write(reply)
        to_client.close()
        await forwarding

    tasks = []
    proxy = await asyncio.start_server(
        lambda *ends: tasks.append(asyncio.create_task(serve(*ends))), "127.0.0.1"
    )
    async with proxy:
        yield url.replace(f":{server.port}/", f":{proxy.sockets[0].getsockname()[1]}/")
        await asyncio.gather(*tasks)


async def test_a_write_whose_reply_is_lost_is_not_repeated(store_server, connect):
    triggers = []
    async with losing_replies(store_server, store_server.new_url(), triggers) as url:
        store = await connect(url)
        try:
            await store.write(entry(b"1"))
            assert await store.log(A) == [b"1"]
            triggers.append(b"COMMIT\0" if isinstance(store_server, Postgres) else b"write")
            await unavailable(store.write(entry(b"2")), "may or may not be saved")
            assert await store.log(A) == [b"1", b"2"]
        finally:
            await store.aclose()


async def test_sqlite_without_room(connect):
    store = await connect(None)
    await store.write(entry(b"1"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, limits[1]))
    try:
        await unavailable(store.write(entry(bytes(9 << 20))), "full")
        assert await store.log(A) == [b"1"]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    await store.write(entry(b"2"))
    assert await store.log(A) == [b"1", b"2"]


async def test_postgres_without_room(postgres_server, connect):
    url = postgres_server.new_url()
    store = await connect(url)
    await store.write(entry(b"1"))
    postgres_server.execute(
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
        "CREATE TRIGGER no_room BEFORE INSERT ON neuro_net_entries EXECUTE FUNCTION no_room()",
        url,
    )
    await unavailable(store.write(entry(b"lost")), "is full")
    postgres_server.execute("DROP FUNCTION no_room CASCADE", url)
    await store.write(entry(b"2"))
    assert (await store.log(A), (await store.get(A)).log_length) == ([b"1", b"2"], 2)


async def test_redis_without_room_can_still_be_emptied(redis_server, connect):
    store, other = await connect(redis_server.new_url()), A._replace(id="other")
    await store.write(entry(b"1"), Put(other, b""), Put(A._replace(id="expired"), b"", expires_at=1.0))
    redis_server.execute("CONFIG", "SET", "maxmemory", 1)
    try:
        await unavailable(store.write(Delete(other), entry(b"lost")), "is full")
        assert len((await store.list("acme", "session"))[0]) == 2
        await store.write(Delete(other))
        assert await store.sweep() == 1
    finally:
        redis_server.execute("CONFIG", "SET", "maxmemory", 0)
    await store.write(entry(b"2"))
    assert await store.log(A) == [b"1", b"2"]


async def test_a_damaged_redis_record_does_not_stop_a_sweep(redis_server, connect):
    url = redis_server.new_url()
    store = await connect(url)
    await store.write(*(Put(A._replace(id=name), b"", expires_at=1.0) for name in "abc"))
    redis_server.execute("SET", redis_server.execute("KEYS", "*:record:*", url=url)[0], "damaged", url=url)
    assert await store.list("acme", "session") == ([], None)
    assert await store.sweep() == 3


async def test_redis_settings_that_lose_data_are_reported(redis_server, connect, caplog):
    store = await connect(redis_server.new_url())
    await store.check()
    assert not caplog.text
    redis_server.execute("CONFIG", "SET", "appendfsync", "everysec")
    try:
        await store.check()
    finally:
        redis_server.execute("CONFIG", "SET", "appendfsync", "always")
    assert "because of its appendfsync." in caplog.text


async def test_sqlite_locked_by_another_process(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(threaded, "PATIENCE", 0.1)
    store = await connect(None)
    await store.write(entry(b"1"))
    with closing(sqlite3.connect(tmp_path / ".neuro-net/store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        await unavailable(store.write(entry(b"lost")), "locked")
        assert await store.log(A) == [b"1"]
    await store.write(entry(b"2"))
    assert await store.log(A) == [b"1", b"2"]


async def test_writes_do_not_go_to_a_deleted_file(connect, tmp_path):
    store = await connect(None)
    await store.write(entry(b"1"))
    assert await store.log(A) == [b"1"]
    shutil.rmtree(tmp_path / ".neuro-net")
    await store.write(entry(b"2"))
    assert await store.log(A) == await (await connect(None)).log(A) == [b"2"]


async def test_a_file_that_is_no_database_is_left_alone(connect, tmp_path):
    (tmp_path / "notes").write_bytes(content := os.urandom(5000))
    await unavailable((await connect("sqlite:///notes")).write(entry(b"1")), "no database")
    await unavailable((await connect("sqlite:///notes/store.db")).check(), "cannot use its folder")
    assert (tmp_path / "notes").read_bytes() == content


async def test_a_newer_format_is_refused(durable_store_url, connect, request):
    url, upgrade = durable_store_url, "INSERT INTO neuro_net_format VALUES (2)"
    await (await connect(url)).write(entry(b"1"))
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)) as database:
            database.execute(upgrade)
    elif url.startswith("postgres"):
        request.getfixturevalue("postgres_server").execute(upgrade, url)
    else:
        request.getfixturevalue("redis_server").execute("INCR", "neuro_net:format", url=url)
    store = await connect(url)
    with pytest.raises(ConfigError, match=r"format 2.*Upgrade"):
        await store.check()
    await unavailable(store.write(entry(b"2")), "format 2")
