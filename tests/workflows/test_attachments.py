import json
from base64 import b64encode
from functools import partialmethod
from types import SimpleNamespace

import pytest

from neuro_net import TurnError
from neuro_net.runtime.network import CompiledNetwork

IMAGE = SimpleNamespace(mime_type="image/png", data=b"\x89PNG pixels", name="me.png")
PDF = SimpleNamespace(mime_type="application/pdf", data=b"%PDF pages", name="kim@example.org.pdf")
NOTES = SimpleNamespace(mime_type="text/plain; charset=utf-8", data=b"ask kim@example.org", name="notes.txt")
REDACT = "middleware = [{ class = neuro_net.middleware.RedactionMiddleware }]"


@pytest.fixture
def send(monkeypatch):
    async def send(main, *attachments):
        with monkeypatch.context() as patch:
            converse = partialmethod(CompiledNetwork.converse, attachments=attachments)
            patch.setattr(CompiledNetwork, "converse", converse)
            return await main.chat("look")

    return send


@pytest.mark.parametrize("top", ["", "architecture = workflow"])
@pytest.mark.parametrize("kept", [False, True])
async def test_attachments_reach_the_model_and_stay_only_on_request(flow, endpoint, send, top, kept):
    keys = f"prompt_config.include_media_in_history = {kept}"
    main = flow(f"{top}\n{REDACT}\nagents = [{{ name = a, instructions = a, {keys} }}]")
    final = await send(main, IMAGE, PDF, NOTES)
    await main.chat("again", chat_context=final.chat_context)
    first, second = (json.dumps(each.body) for each in endpoint.requests)
    kinds = [each["type"] for each in endpoint.requests[0].messages[-1]["content"]]
    assert kinds == ["text", "image_url", "file", "text"]
    for part in (b64encode(IMAGE.data).decode(), b64encode(PDF.data).decode(), "ask [REDACTED_EMAIL]"):
        assert (part in first, part in second, part in json.dumps(final.chat_context)) == (True, kept, kept)
    assert "kim@" not in first


async def test_a_text_file_must_be_utf_8(flow, send):
    latin = SimpleNamespace(mime_type="text/csv", data=b"caf\xe9", name="")
    with pytest.raises(TurnError, match="not UTF-8"):
        await send(flow("agents = [{ name = a, instructions = a }]"), latin)
