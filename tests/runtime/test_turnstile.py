import asyncio
import time

from neuro_net.runtime.turnstile import SECONDS_EACH, Turnstile


async def test_a_burst_is_served_in_order_and_not_in_lockstep():
    turnstile, steps = Turnstile(), []

    async def turn(number):
        await turnstile.enter()
        for step in ("begins", "ends"):
            steps.append((number, step))
            await asyncio.sleep(0)

    await asyncio.gather(*map(turn, range(200)))
    assert [number for number, step in steps if step == "begins"] == list(range(200))
    assert steps.index((0, "ends")) < steps.index((199, "begins"))


async def test_a_cancelled_task_holds_nobody_up():
    turnstile = Turnstile()
    tasks = [asyncio.create_task(turnstile.enter()) for _ in range(10)]
    await asyncio.sleep(0)
    for task in tasks[3:6]:
        task.cancel()
    await asyncio.wait(tasks, timeout=10)
    assert [task.done() and not task.cancelled() for task in tasks] == [True] * 3 + [False] * 3 + [True] * 4


async def test_slow_rounds_let_more_through():
    turnstile, rounds = Turnstile(), 0
    waiting = asyncio.gather(*(turnstile.enter() for _ in range(50)))
    while not waiting.done():
        time.sleep(10 * SECONDS_EACH)  # noqa: ASYNC251
        await asyncio.sleep(0)
        rounds += 1
    assert rounds < 12
