import json
import subprocess
import sys
from base64 import b64encode

import pytest

from neuro_net import TurnError
from neuro_net.events import Attachment

IMAGE = Attachment(mime_type="image/png", data=b"\x89PNG pixels", name="me.png")
PDF = Attachment(mime_type="application/pdf", data=b"%PDF pages", name="kim@example.org.pdf")
NOTES = Attachment(mime_type="text/plain; charset=utf-8", data=b"ask kim@example.org", name="notes.txt")
REDACT = "middleware = [{ class = neuro_net.middleware.RedactionMiddleware }]"


@pytest.mark.parametrize("top", ["", "architecture = workflow"])
@pytest.mark.parametrize("kept", [False, True])
async def test_attachments_reach_the_model_and_stay_only_on_request(flow, endpoint, top, kept):
    keys = f"prompt_config.include_media_in_history = {kept}"
    main = flow(f"{top}\n{REDACT}\nagents = [{{ name = a, instructions = a, {keys} }}]")
    final = await main.chat("look", attachments=[IMAGE, PDF, NOTES])
    await main.chat("again", chat_context=final.chat_context)
    first, second = (json.dumps(each.body) for each in endpoint.requests)
    kinds = [each["type"] for each in endpoint.requests[0].messages[-1]["content"]]
    assert kinds == ["text", "image_url", "file", "text"]
    for part in (b64encode(IMAGE.data).decode(), b64encode(PDF.data).decode(), "ask [REDACTED_EMAIL]"):
        assert (part in first, part in second, part in json.dumps(final.chat_context)) == (True, kept, kept)
    assert "kim@" not in first


async def test_a_text_file_must_be_utf_8(flow):
    latin = Attachment(mime_type="text/csv", data=b"caf\xe9", name="")
    with pytest.raises(TurnError, match="not UTF-8"):
        await flow("agents = [{ name = a, instructions = a }]").chat("", attachments=[latin])


def test_the_console_sends_files_over_grpc(project, endpoint):
    project.write(
        {"registries/a.hocon": "agents = [{ name = a, instructions = a }]", "my notes": "Buy milk."}
    )
    (project.root / "me.png").write_bytes(IMAGE.data)
    command = [sys.executable, "-m", "neuro_net", "chat", "--attach", "me.png"]
    lines = "first\n/attach my notes\nsecond\nthird\n"
    subprocess.run(command, input=lines, cwd=project.root, capture_output=True, text=True, check=True)
    sent = [json.dumps(each.messages[-1]) for each in endpoint.requests]
    assert [b64encode(IMAGE.data).decode() in each for each in sent] == [True, False, False]
    assert ["Buy milk." in each for each in sent] == [False, True, False]
