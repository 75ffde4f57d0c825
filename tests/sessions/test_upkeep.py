import shutil
import sqlite3
import time
from contextlib import aclosing, closing

import pytest
from counter import asked, until
from make_sample_store import KEY, RESERVATION, SAMPLE

from neuro_net import ConfigError, TurnError
from neuro_net.events import Decision
from neuro_net.service import upkeep
from neuro_net.stores import Key, Put, open_store


@pytest.fixture
def sample(tmp_path):
    return shutil.copy(SAMPLE, tmp_path)


async def test_the_sample_store_still_opens(shop, sample, ledger):
    network = await shop(f"sqlite:///{sample}", secret_key=KEY)
    assert [(each.id, each.status) for each in (await network.sessions()).sessions] == [
        ("paused", "waiting"),
        ("talk", "idle"),
    ]
    assert (await network.chat("do remember:8", session_id="talk")).variables == {"orders": ["7", "8"]}
    assert asked(await network.session("talk")) == ["do remember:7", "do remember:8"]
    (approval,) = (await network.session("paused")).approvals
    assert (await network.decide(Decision(approval.id))).text == "done: charged, done: refunded"
    assert ledger.lines == ["refund 1 4111"]
    assert (await network.chat("hello", network=RESERVATION)).text == "heard hello"


async def test_a_newer_store_is_refused_at_the_start(shop, sample):
    with closing(sqlite3.connect(sample)) as database, database:
        database.execute("UPDATE neuro_net_format SET version = 99")
    with pytest.raises(ConfigError, match="format 99"):
        await shop(f"sqlite:///{sample}")


async def test_a_damaged_reservation_does_not_stop_the_sweep(
    shop, durable_store_url, project, monkeypatch, caplog
):
    monkeypatch.setattr(upkeep, "SWEEP_SECONDS", 0.05)
    caplog.set_level("DEBUG", upkeep.__name__)
    network = await shop(durable_store_url)
    sound, damaged, lasting = (RESERVATION.replace("copy", name) for name in ("sound", "damaged", "lasting"))
    copy, soon = b'{"copy_of":"main"}', time.time() + 1.5
    async with aclosing(open_store(durable_store_url, project.root)) as store:
        await store.write(
            *(
                Put(Key("default", "reservation", id), value, owner="anonymous", expires_at=at)
                for id, value, at in (
                    (sound, copy, soon),
                    (damaged, b"\xff{", soon),
                    (lasting, copy, soon + 3600),
                )
            )
        )
        with pytest.raises(TurnError, match="there is no network"):
            await network.chat("hello", network=damaged)
        assert f"{damaged} is damaged" in caplog.text

        async def is_swept():
            return "removed 2 expired records" in caplog.text

        await until(is_swept)
    assert (await network.chat("hello", network=lasting)).text == "heard hello"
