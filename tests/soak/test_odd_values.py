"""What tools and models leave in a turn must not fail it, or its session."""

import itertools
import json
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from soak_server import Served

from neuro_net import Client, jsonish
from neuro_net.config.settings import Settings
from neuro_net.events import Decision
from neuro_net.server import Server
from neuro_net.stores import Key
from neuro_net.stores.vault import Vault

TEXT = st.text(st.characters() | st.just("\ud83d"), max_size=5)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=8,
)


@given(JSON)
def test_json_keeps_all_but_half_surrogate_pairs(value):
    expected = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    assert jsonish.loads(jsonish.dumps(value)) == json.loads(expected)


@dataclass
class Box:
    _held: object


@pytest.mark.parametrize("beside", [1, 2**70])
def test_json_of_python_values_leaves_iterators_unread(beside):
    numbers = itertools.count()
    value = [beside, numbers, (numbers,), Box(numbers), Decimal("1.10"), datetime(2020, 1, 2, tzinfo=UTC)]
    expected = [beside, None, [None], {"_held": None}, "1.10", "2020-01-02T00:00:00Z"]
    assert (jsonish.loads(jsonish.dumps(value)), next(numbers)) == (expected, 0)
    value += [value, value]
    with pytest.raises(ValueError, match="contains itself"):
        jsonish.dumps(value)


NETWORK = """
    llm_config { class = coded_tools.odd.Halves }
    middleware = [%s]
    tools = [
      { name = desk, description = "Ask.", instructions = "Help.", tools = [odd, risky]
        allow.to_upstream.sly_data = true }
      { name = odd, class = coded_tools.odd.odd }
      { name = risky, class = coded_tools.odd.risky, hitl_config.requires_human_approval = %s }
    ]
"""
ODD = '''
    import itertools

    from neuro_net import tool
    from neuro_net.testing import Call, ScriptedModel

    HALF = chr(0xD83D)

    def script(request):
        return f"half {HALF}" if request.results else [Call("odd"), Call("risky")]

    class Halves(ScriptedModel):
        def __init__(self):
            super().__init__(script=script)

    @tool
    def odd(sly_data: dict, variables) -> dict:
        """Leave odd values everywhere."""
        sly_data.update({HALF: HALF, "endless": itertools.count()})
        variables["half"] = HALF
        return {"half": HALF}

    @tool
    def risky() -> str:
        """Say half."""
        return HALF
'''


@pytest.mark.parametrize("pauses", ["true", "false"])
@pytest.mark.parametrize("guard", ["", "{ class = neuro_net.middleware.RedactionMiddleware }"])
async def test_half_a_surrogate_pair_fails_no_turn_or_session(project, pauses, guard):
    project.write({"registries/main.hocon": NETWORK % (guard, pauses), "coded_tools/odd.py": ODD})
    async with (
        Server.start(Settings.load(registry=str(project.registries), grpc_port=0)) as server,
        Client(server.grpc_address) as client,
        aiohttp.ClientSession(server.http_url) as web,
    ):
        for request_id in (None, "recorded", None):
            final = await client.chat("main", "Hi", session_id="s", trace=True, request_id=request_id)
            if final.approvals:
                final = await client.decide(Decision(final.approvals[0].id), trace=True)
            assert final.text == "half ?"
            assert (final.sly_data, final.variables) == ({"?": "?", "endless": None}, {"half": "?"})
        over_http = Served(None, None, None, web).http("main", text="Hi", session_id="s", trace=True)
        assert [each async for each in over_http][-1]["type"] == "final"
        assert (await client.session("s")).messages


async def test_a_key_that_is_deleted_while_in_use_is_written_again(tmp_path):
    vault, key = Vault(None, None, tmp_path), Key("acme", "session", "a")
    before = await vault.seal(b"before", key)
    shutil.rmtree(tmp_path / ".neuro-net")
    after = await vault.seal(b"after", key)
    restarted = Vault(None, None, tmp_path)
    assert [await restarted.open(each, key) for each in (before, after)] == [b"before", b"after"]
    assert (tmp_path / ".neuro-net/neuro-net.key").stat().st_mode & 0o777 == 0o600


async def test_a_key_that_another_process_made_meanwhile_is_taken_up(tmp_path):
    vault, key = Vault(None, None, tmp_path), Key("acme", "session", "a")
    before = await vault.seal(b"before", key)
    shutil.rmtree(tmp_path / ".neuro-net")
    other = Vault(None, None, tmp_path)
    theirs = await other.seal(b"theirs", key)
    assert await other.open(await vault.seal(b"ours", key), key) == b"ours"
    assert [await vault.open(each, key) for each in (before, theirs)] == [b"before", b"theirs"]
