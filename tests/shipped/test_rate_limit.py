import asyncio
import socket
import subprocess
import time

import pytest
from desks import conversation, desk, entry, tree

from neuro_net import ConfigError, TurnError
from neuro_net.config.settings import Settings
from neuro_net.context import Caller
from neuro_net.errors import Code
from neuro_net.events import Turn
from neuro_net.service import Service
from neuro_net.stores.threaded import ThreadedStore


def limit(args):
    return entry("RateLimitMiddleware", args)


async def outcome(network, **options):
    try:
        await network.chat("hello", **options)
    except TurnError as error:
        return error.code
    return "ok"


@pytest.fixture
def redis(require):
    """The URL of a server, and its process."""
    client = pytest.importorskip("redis")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [require("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "Ready to accept" in line)
        with client.Redis("127.0.0.1", port) as connection:
            yield f"redis://127.0.0.1:{port}", process, connection
        process.kill()


@pytest.mark.parametrize("place", ["everywhere", "front", "leaves"])
async def test_a_turn_counts_once_however_many_agents_and_turns_run_together(load, place):
    network = await tree(load, **{place: limit("turns = 5")})
    outcomes = await asyncio.gather(*(outcome(network) for _ in range(12)))
    assert (outcomes.count("ok"), outcomes.count(Code.RATE_LIMITED)) == (5, 7)


async def test_a_refusal_says_when_to_retry_and_calls_no_model(load, endpoint):
    network = await tree(load, limit("turns = 1, period = hour, max_wait = 5"))
    await network.chat("hello")
    with pytest.raises(TurnError, match="the network's rate limit of 1 turns in 3600 s") as caught:
        await network.chat("hello")
    assert 3500 < caught.value.retry_after <= 3600
    assert len(endpoint.requests) == 4


async def test_it_waits_for_the_next_period(load):
    network = await tree(load, limit("turns = 2, period = 1, max_wait = 30"))
    started = time.time()
    assert await asyncio.gather(*(outcome(network) for _ in range(3))) == ["ok"] * 3
    assert time.time() - started >= 1


@pytest.mark.parametrize("args", ["model_calls = 8", "tokens = 120"])
async def test_model_calls_and_tokens_are_counted_across_agents(load, endpoint, args):
    network = await tree(load, limit(args))
    assert [await outcome(network) for _ in range(3)] == ["ok", "ok", Code.RATE_LIMITED]
    assert len(endpoint.requests) == 8


async def test_concurrent_turns_never_pass_the_model_calls(load, endpoint):
    network = await desk(load, limit("model_calls = 7"))
    endpoint.script = lambda _: "done"
    outcomes = await asyncio.gather(*(outcome(network) for _ in range(20)))
    assert outcomes.count("ok") == len(endpoint.requests) == 7


@pytest.mark.parametrize("args", ["model_calls = 2", "tokens = 30"])
async def test_the_calls_of_other_middleware_count(load, endpoint, args):
    network = await desk(
        load, limit(args), entry("SummarizationMiddleware", "trigger.messages = 3, keep.messages = 1")
    )
    endpoint.script = lambda _: "done"
    assert await outcome(network, chat_context=conversation("a", "b")) == "ok"
    assert await outcome(network) == Code.RATE_LIMITED


async def test_callers_are_told_apart_by_subject_or_else_by_address(load, project):
    await tree(load, limit("turns = 1, per = caller"))
    callers = [
        *(Caller(address=address) for address in ("127.0.0.2", "127.0.0.3", "127.0.0.2")),
        *(Caller(subject="ada", address=address) for address in ("127.0.0.2", "127.0.0.3")),
        Caller(tenant="other", subject="ada"),
    ]
    async with Service.open(Settings.load(registry=str(project.registries), reload=False)) as service:
        ends = [[e async for e in service.stream(Turn("main", "hi"), each)][-1].type for each in callers]
    assert ends == ["final", "final", "error", "final", "error", "final"]


async def test_a_gateway_names_its_users_in_sly_data(load):
    network = await tree(load, limit("turns = 1, sly_data_key = user"))
    users = [{"user": "ada"}, {"user": "kim"}, {}, {"user": "ada"}, {}]
    assert [await outcome(network, sly_data=each) for each in users] == ["ok"] * 3 + [Code.RATE_LIMITED] * 2


async def test_a_networks_limit_binds_all_tenants_and_outlives_a_restart(load, project):
    await tree(load, limit("turns = 2, period = hour"))
    ends = []
    for tenant in "abc":
        async with Service.open(Settings.load(registry=str(project.registries), reload=False)) as service:
            ends.append([e async for e in service.stream(Turn("main", "hi"), Caller(tenant))][-1].type)
    assert ends == ["final", "final", "error"]


async def test_a_burst_shares_its_writes_and_a_refusal_makes_none(load, endpoint, monkeypatch):
    network = await desk(load, limit("turns = 40, period = hour"))
    endpoint.script, writes, write = lambda _: "done", [], ThreadedStore.write
    monkeypatch.setattr(ThreadedStore, "write", lambda *args: writes.append(args) or write(*args))
    assert await asyncio.gather(*(outcome(network) for _ in range(40))) == ["ok"] * 40
    count = len(writes)
    assert 0 < count < 20
    assert (await outcome(network), len(writes)) == (Code.RATE_LIMITED, count)


async def test_replicas_share_a_storage_that_holds_no_sly_data(load, redis):
    url, process, connection = redis
    shared = limit(f'turns = 3, tokens = 9999, sly_data_key = user, storage = "{url}"')
    replicas = [await tree(load, shared), await tree(load, shared)]
    outcomes = await asyncio.gather(*(outcome(each, sly_data={"user": "ada-7"}) for each in replicas * 4))
    assert (outcomes.count("ok"), outcomes.count(Code.RATE_LIMITED)) == (3, 5)
    assert sorted(int(connection.get(key)) for key in connection.keys() if b"tokens" in key) == [180]  # noqa: SIM118
    assert "ada-7" not in str(connection.keys())
    process.kill()
    process.wait()
    assert await outcome(replicas[0]) == Code.UNAVAILABLE


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "give turns"),
        ("turns = 0", "greater than 0"),
        ("turns = 1, period = minutes", "did you mean 'minute'"),
        ("turns = 1, per = network, sly_data_key = user", "needs per = caller"),
        ('turns = 1, storage = "sqlite:///counts"', "must be a redis://"),
    ],
)
async def test_wrong_arguments(load, args, message):
    with pytest.raises(ConfigError, match=message):
        await tree(load, limit(args))


async def test_a_workflow_is_charged_for_its_models_calls_alone(load):
    network = await load("""architecture = workflow
      middleware = [{ class = neuro_net.middleware.RateLimitMiddleware, args { model_calls = 2 } }]
      agents = [{ name = a, instructions = a }]""")
    assert [(await network.chat("hi")).usage.model_calls for _ in range(2)] == [1, 1]
