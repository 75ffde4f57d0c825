import asyncio
import json

EVERY_SECOND = "* * * * * *"


def manifest(*interactions):
    entry = {"serve": True, "periodic": {"interactions": interactions}}
    return {"registries/manifest.hocon": json.dumps({"main.hocon": entry})}


def job(chore, text="Sweep", **more):
    return {"cron_schedule": EVERY_SECOND, "text": text, "sly_data": chore.sly_data, **more}


async def test_a_schedule_delivers_its_data_never_overlaps_and_is_drained(
    start, project, chore, endpoint, until, caplog
):
    sweep, dust = chore("sweep"), chore("dust")
    api = await start(manifest(job(sweep, metadata={"shift": 2})), reload=True, grace_seconds=30)
    await until(lambda: "the last one is still running" in caplog.text)
    assert endpoint.requests[0].last == "Sweep"

    project.write(manifest(job(dust, "Dust"), job(sweep, cron_schedule="*/1 * * * * *")))
    await dust.reached("started")
    caplog.clear()
    await until(lambda: caplog.text.count("still running") >= 2)
    assert sweep.callers == [{"user_id": "system", "shift": "2"}]

    stopping = asyncio.create_task(api.stop())
    assert (await api.get("/readyz"))[0] == 503
    sweep.release()
    dust.release()
    await stopping
    assert (sweep.has("finished"), len(sweep.callers)) == (True, 1)


async def test_only_due_schedules_of_the_present_manifest_run(start, project, chore, until):
    old, new, never = chore("old"), chore("new"), chore("never")
    old.release()
    new.release()
    await start(manifest(job(never)), private=True)
    # With the seconds last, the second field would be an hour that does not exist.
    seconds_first = job(old, cron_schedule="* 0-59 * * * *", second_at_beginning=True)
    leap_day = job(never, cron_schedule="0 0 29 2 * 0")
    await start(manifest(leap_day, seconds_first), reload=True)
    await until(lambda: old.has("started") and len(old.callers) >= 2)

    project.write(manifest(job(new, "Dust")))
    await new.reached("started")
    count = len(old.callers)
    await until(lambda: len(new.callers) >= 2)
    assert len(old.callers) == count
    assert not never.has("started")
