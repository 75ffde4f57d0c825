from desks import desk, entry, tree

BLOCKS = """
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import SystemMessage

@wrap_model_call
async def blocks(request, handler):
    return await handler(request.override(system_message=SystemMessage([{"type": "text", "text": "Block."}])))
"""


async def test_notes_reach_every_call_once_and_in_order(load, endpoint):
    network = await tree(
        load, entry("PolicyMiddleware", "note = All"), entry("PolicyMiddleware", "note = Own")
    )
    final = await network.chat("hello")
    assert [each.system for each in endpoint.requests] == [
        "i\n\nAll\n\nOwn",
        "i\n\nAll",
        "i\n\nAll",
        "i\n\nAll\n\nOwn",
    ]
    assert "All" not in str(final.chat_context)


async def test_a_prompt_of_blocks_keeps_them(load, endpoint):
    network = await desk(
        load, "{ class = mine.blocks }", entry("PolicyMiddleware", "note = Note"), code=BLOCKS
    )
    endpoint.script = ["done"]
    await network.chat("hello")
    assert [block["text"] for block in endpoint.requests[0].messages[0]["content"]] == ["Block.", "Note"]
