import re
from contextlib import closing
from pathlib import Path

import pytest

from neuro_net.errors import ConfigError
from neuro_net.stores import Key, Put
from neuro_net.stores.layout import shelf
from neuro_net.stores.tables import statements

psycopg = pytest.importorskip("psycopg")

from sqlalchemy import create_engine, text  # noqa: E402
from sqlalchemy.exc import ProgrammingError  # noqa: E402

from neuro_net.stores.postgres import PostgresLink, async_tenant_connection, tenant_connection  # noqa: E402

TENANTS = ["acme", "o'%\0é", "", "%"]
ITEMS = text("SELECT item FROM orders")


@pytest.fixture
def url(postgres_server):
    """A database with the manual's table, and an order for each tenant."""
    url = postgres_server.new_url()
    manual = (Path(__file__).parents[2] / "docs/stores.md").read_text(encoding="utf-8")
    with psycopg.connect(url) as connection:
        connection.execute(re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1])
    for tenant in TENANTS:
        with tenant_connection(url, tenant) as connection:
            connection.execute(text("INSERT INTO orders (item) VALUES (:item)"), {"item": ascii(tenant)})
    return url


async def test_a_query_that_forgets_the_tenant_sees_only_its_own(url, connect):
    store = await connect(url)
    for tenant in TENANTS:
        await store.write(
            Put(Key(tenant, "kind", "id"), ascii(tenant).encode(), append=[ascii(tenant).encode()])
        )
    everything = "SELECT value FROM neuro_net_records UNION ALL SELECT entry FROM neuro_net_entries"
    for tenant in TENANTS:
        async with async_tenant_connection(url, tenant) as connection:
            assert (await connection.scalars(text(everything))).all() == [ascii(tenant).encode()] * 2
            assert (await connection.scalars(ITEMS)).all() == [ascii(tenant)]
    with psycopg.connect(url) as owner:
        assert owner.execute(everything).fetchall() == []


async def test_the_policy_does_not_make_a_page_sort_the_whole_listing(postgres_server, connect):
    url = postgres_server.new_url()
    store = await connect(url)
    await store.write(*(Put(Key("acme", "kind", str(number)), bytes(500)) for number in range(2000)))
    first = {
        "shelf": shelf("acme", "kind"),
        "stamp": 2**62,
        "address": b"",
        "now": 0,
        "count": 101,
        "skip": 0,
    }
    with closing(PostgresLink(url)) as link, link.transaction("acme"):
        plan = str(link.cursor.execute(f"EXPLAIN {statements(link.dialect).by_kind}", first).fetchall())
    assert "Index Scan Backward" in plan


def test_a_row_cannot_be_given_to_another_tenant(url):
    with pytest.raises(ProgrammingError, match="row-level"), tenant_connection(url, "other") as connection:
        connection.execute(text("INSERT INTO orders (tenant, item) VALUES ('acme', 'planted')"))


def test_a_pooled_connection_forgets_its_tenant(url):
    engine = create_engine(url.replace("postgresql", "postgresql+psycopg"), pool_size=1)
    with tenant_connection(engine, "") as connection:
        assert connection.scalars(ITEMS).all() == ["''"]
    with engine.connect() as connection:
        assert connection.scalars(ITEMS).all() == []
    engine.dispose()


async def test_a_superuser_can_run_the_store_but_not_a_tenants_connection(url, connect):
    url = url.replace("app:", "admin:")
    store = await connect(url)
    await store.write(Put(Key("acme", "kind", "id"), b""))
    assert (await store.get(Key("other", "kind", "id")), await store.list("other", "kind")) == (
        None,
        ([], None),
    )
    with pytest.raises(ConfigError, match="superuser"), tenant_connection(url, "acme"):
        pass
