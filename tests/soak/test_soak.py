"""Mixed turns and faults against a real server. `SOAK_TURNS=100000 pytest -s tests/soak` is the full run."""

import asyncio
import os
import random
import time
from collections import Counter, deque
from contextlib import aclosing

import soak_project
from soak_server import serving

from neuro_net.testing import ScriptedEndpoint

TURNS = int(os.environ.get("SOAK_TURNS", "300"))
SEED = os.environ.get("SOAK_SEED", "1")
CLIENTS, STAGES, DEAF_CLIENTS = 32, 20, 20
TURNS_PER_RELOAD = min(TURNS // 3, 2000)
SECRET = "hush-hush"

NETWORKS = {"plain": 50, "tool": 20, "tree": 10, "guarded": 8, "workflow": 7, "approval": 5}
FAULTS = {"none": 80, "raise": 3, "hang-up": 4, "deaf": 1}
FAULTS |= dict.fromkeys(["429-once", "500-once", "429", "500", "cut"], 2) | {"hang": 1, "stuck": 1}
CODES = {
    "429": "model_error",
    "500": "model_error",
    "cut": "model_error",
    "hang": "timeout",
    "stuck": "timeout",
}


def pick(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


class Soak:
    def __init__(self, server, project):
        self.server, self.project = server, project
        self.outcomes, self.wrong, self.deaf = Counter(), [], deque()

    async def client(self, lane, numbers):
        for number in numbers:
            if number % TURNS_PER_RELOAD == 0:
                is_broken = number // TURNS_PER_RELOAD % 4 == 2
                self.project.write({"registries/common.conf": soak_project.common(number) + "{" * is_broken})
            try:
                async with asyncio.timeout(60):
                    self.outcomes[await self.turn(lane, number)] += 1
            except Exception as error:
                self.wrong.append(f"turn {number}: {error!r}")

    async def turn(self, lane, number):
        chance = random.Random(f"{SEED} {number}")
        network, fault = pick(chance, NETWORKS), pick(chance, FAULTS)
        if (fault == "raise" and network == "plain") or (fault == "stuck" and network in ("plain", "tree")):
            fault = "none"
        send = chance.choice([self.server.grpc, self.server.http])
        options = {name: chance.random() < 0.25 for name in ("trace", "activity")}
        options["tokens"] = chance.random() < 0.6
        if chance.random() < 0.08:
            options["session_id"] = f"{network}-{lane}-{number // 5000}"
        if CODES.get(fault) == "timeout":
            options["timeout"] = 0.5
        elif chance.random() < 0.02:
            options["request_id"] = f"request-{number}"
        text, secret = f"turn-{number} {fault} for kim@example.org", f"{SECRET}-{number}"
        sly_data = {"secret": secret, "fault": fault, "padding": 200_000 * (fault == "deaf")}
        events = send(network, text=text, sly_data=sly_data, **options)
        if fault == "hang-up":
            await hang_up(events, chance.random() * 0.2)
        elif fault == "deaf":
            await self.stop_reading(events)
        else:
            last = await ending(events)
            if approvals := last.get("approvals"):
                options.pop("request_id", None)
                decisions = [{"id": each["id"], "approve": True} for each in approvals]
                last = await ending(send(network, decisions=decisions, **options))
            assert is_right(last, network, fault, text, secret), f"{network} {fault} {options} {last}"
            return str(last.get("code", "final"))
        return fault

    async def stop_reading(self, events):
        await anext(events)
        self.deaf.append(events)
        if len(self.deaf) > DEAF_CLIENTS:
            await self.deaf.popleft().aclose()


async def ending(events):
    *before, last = [each async for each in events]
    assert last["type"] in ("final", "error"), last
    assert not [each for each in before if each["type"] in ("final", "error")], before
    return last


async def hang_up(events, seconds):
    async with aclosing(events):
        reading = asyncio.create_task(ending(events))
        await asyncio.wait([reading], timeout=seconds)
        reading.cancel()
        await asyncio.wait([reading])
        assert reading.cancelled() or reading.result()


def is_right(last, network, fault, text, secret):
    if fault in CODES:
        return last.get("code") == CODES[fault]
    if fault == "raise":  # The model is told, unless the tool is a step.
        told = last.get("message" if network == "workflow" else "text", "")
        return "nothing is filed" in told and secret not in told
    if network == "plain":
        return last.get("text") == f"Answer: {text}"
    receipt = soak_project.receipt(secret)
    return f"receipt {receipt}" in last.get("text", "") and last["sly_data"] == {"receipt": receipt}


async def test_every_turn_ends_once_and_the_server_levels_off(project):
    project.write(soak_project.files())
    curve, began = [], time.monotonic()
    with ScriptedEndpoint(soak_project.Model(), record=False) as model:
        os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="sk-test-0123456789")
        async with serving(project) as server:
            soak, size = Soak(server, project), max(TURNS // STAGES, 150)
            for start in range(0, TURNS, size):
                end = min(start + size, TURNS)
                numbers = iter(range(start, end))
                await asyncio.gather(*(soak.client(lane, numbers) for lane in range(CLIENTS)))
                curve.append(server.usage())
                print(
                    f"{end} turns, {time.monotonic() - began:.0f} s: {curve[-1]}", *soak.wrong[:3], flush=True
                )
            for events in soak.deaf:
                await events.aclose()
    print(dict(soak.outcomes))
    assert not soak.wrong
    assert soak.outcomes.keys() >= {"final", "model_error", "timeout", "hang-up", "deaf"}
    log = server.log.read_text()
    assert SECRET not in log
    assert "reloaded the network" in log
    early, late = curve[: len(curve) // 2], curve[len(curve) // 2 :]
    # Threads and connections are made on demand, so each may yet grow to one for each client.
    for name, slack in {"MB": 20, "threads": CLIENTS, "descriptors": 2 * CLIENTS}.items():
        assert max(each[name] for each in late) <= max(each[name] for each in early) + slack, curve
