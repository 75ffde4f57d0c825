import asyncio
import json
import re

import openai
import pytest
from rest_desk import AWKWARD, NETWORK, serving

from neuro_net.testing import Call, Reply

LISTED = f"protocols = [openai]\n{NETWORK}".replace(
    "name = desk,", "name = desk, prompt_config.include_media_in_history = true,"
)
FILES = {
    "registries/main.hocon": LISTED,
    "registries/team/data.hocon": LISTED.replace("name = desk,", "name = desk, structure_formats = json,"),
    "registries/closed.hocon": NETWORK,
    "registries/quiet.hocon": LISTED.replace(
        "name = desk,", "name = desk, streaming_config.show_tool_to_user = false,"
    ),
    "registries/manifest.hocon": """
        "main.hocon" = true
        "team/data.hocon" = true
        "closed.hocon" = true
        "quiet.hocon" { serve = true, public = false }
    """,
}
DOWN = Reply("down", status=500)


@pytest.fixture
async def desk(project, endpoint):
    async with serving(project, FILES) as desk:
        yield desk


@pytest.fixture
async def client(desk):
    async with openai.AsyncOpenAI(base_url=f"{desk.url}/v1", api_key="unused") as client:
        yield client


@pytest.fixture(params=["whole", "streamed"])
def chat(request, client):
    """`await chat(*messages)` gives the content. A string is a user's message, and a pair has its role."""

    async def chat(*said, model="main", **options):
        pairs = (("user", each) if isinstance(each, str) else each for each in said)
        options |= {"model": model, "messages": [{"role": role, "content": text} for role, text in pairs]}
        if request.param == "whole":
            chat.last = await client.chat.completions.create(**options)
            return chat.last.choices[0].message.content
        async with await client.chat.completions.create(**options, stream=True) as stream:
            *pieces, chat.last = [each async for each in stream]
        assert (pieces[0].choices[0].delta.role, chat.last.choices[0].finish_reason) == ("assistant", "stop")
        return "".join(each.choices[0].delta.content for each in pieces)

    return chat


def shown(request):
    return [(each["role"], each["content"]) for each in request.messages]


async def test_only_networks_that_list_it_are_models(client, chat):
    assert [each.id async for each in client.models.list()] == ["main", "team/data"]
    assert (await client.models.retrieve("team/data")).id == "team/data"
    for name in ("closed", "gpt-4o"):
        for asking in (client.models.retrieve(name), chat("Hi", model=name)):
            with pytest.raises(openai.NotFoundError, match=name) as caught:
                await asking
            assert (caught.value.code, caught.value.type) == ("not_found", "invalid_request_error")


async def test_text_stays_text(chat, endpoint):
    endpoint.script = [Reply(chunks=[AWKWARD[:4], AWKWARD[4:]])]
    assert await chat(AWKWARD, temperature=0.3, extra_body={"sly_data": {"n": 3}}) == AWKWARD
    assert (endpoint.requests[0].last, chat.last.sly_data) == (AWKWARD, {"n": 3})


async def test_replies_fit_the_clients_own_types_and_count_usage(client, endpoint):
    endpoint.script = [Call("chore", {}), "All done."] * 2
    request = {"model": "main", "messages": [{"role": "user", "content": "Hi"}]}
    whole = await client.chat.completions.create(**request)
    async with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        streamed = await stream.get_final_completion()
    for each in (whole, streamed):
        openai.types.chat.ChatCompletion.model_validate(each.to_dict())
        assert each.choices[0].message.content == "All done."
        assert (each.usage.prompt_tokens, each.usage.completion_tokens, each.usage.total_tokens) == (
            20,
            10,
            30,
        )


async def test_system_text_counts_as_the_users(chat, endpoint):
    endpoint.script = ["Oui."]
    parts = [{"type": "text", "text": "Really?"}]
    await chat(
        ("system", "In French."), "Hi", ("assistant", "Salut."), ("developer", "Be brief."), ("user", parts)
    )
    assert shown(endpoint.requests[0]) == [
        ("system", "Help."),
        ("user", "In French.\n\nHi"),
        ("assistant", "Salut."),
        ("user", "Be brief.\n\nReally?"),
    ]


async def test_a_session_keeps_the_history_whether_or_not_the_client_resends_it(chat, endpoint):
    endpoint.script, session = ["B", "C", "D"], {"metadata": {"session_id": "talk"}}
    await chat("a", ("assistant", "A"), "b", **session)
    await chat("c", **session)
    await chat("c", ("assistant", "C"), "d", **session)
    assert [text for _, text in shown(endpoint.requests[2])] == ["Help.", *"aAbBcCd"]
    assert chat.last.session_id == "talk"


async def test_images_reach_the_model_in_later_turns_too(chat, endpoint):
    endpoint.script = ["A plum."]
    first, second = (
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{d}"}} for d in ("AAAA", "BBBB")
    )
    await chat(("user", [first]), ("assistant", "A pear."), ("user", [second]))
    assert re.findall(r"image/png;base64,(\w+)", json.dumps(endpoint.requests[0].body)) == ["AAAA", "BBBB"]


async def test_a_structure_is_part_of_the_content(chat, endpoint):
    endpoint.script = ['{"total": 3}', 'Here. {"total": 3}']
    assert json.loads(await chat("Sum", model="team/data")) == chat.last.structure == {"total": 3}
    assert await chat("Sum", model="team/data") == 'Here.\n\n```json\n{\n  "total": 3\n}\n```'


@pytest.mark.parametrize(
    ("reply", "notes", "result"),
    [
        ("approve {}", ["refund 90"], "refunded 90"),
        (" `Approve {}`\n", ["refund 90"], "refunded 90"),
        ("reject {}: Too much.", [], "Too much."),
        ("Should I\napprove {}", [], "Should I"),
    ],
)
async def test_an_approval_is_answered_in_words(chat, desk, endpoint, reply, notes, result):
    endpoint.script = [Reply("One moment.", calls=[Call("refund", {"amount": 90})]), "Over."]
    question = await chat("Refund me")
    [approval] = chat.last.approvals
    assert f"`approve {approval['id']}`" in question
    assert '"amount": 90' in question
    assert await chat("Refund me", ("assistant", question), reply.format(approval["id"])) == "Over."
    assert (desk.notes, result in endpoint.requests[1].last) == (notes, True)


@pytest.mark.parametrize(
    ("said", "options", "field"),
    [
        ([], {}, "messages"),
        (["Hi", ("assistant", "Well")], {}, "the last one"),
        ([" "], {}, "empty"),
        ([("user", [{"type": "video"}])], {}, "messages.0.content.0"),
        (
            [("user", [{"type": "image_url", "image_url": {"url": "http://127.0.0.1/a.png"}}])],
            {},
            "fetches no",
        ),
        (["Hi"], {"n": 2}, "n:"),
        (["Hi"], {"tool_choice": "required"}, "tool_choice"),
        (["Hi"], {"response_format": {"type": "json_object"}}, "response_format"),
    ],
)
async def test_what_cannot_be_honoured_is_refused(chat, said, options, field):
    with pytest.raises(openai.BadRequestError, match=field):
        await chat(*said, **options)


async def test_a_failure_before_any_tool_is_retried(chat, endpoint):
    endpoint.script = [DOWN, "Back."]
    assert await chat("Hi") == "Back."


@pytest.mark.parametrize("model", ["main", "quiet"])
async def test_a_failure_after_a_tool_is_not_retried(chat, desk, endpoint, model):
    endpoint.script = lambda request: DOWN if request.results else Call("chore", {})
    with pytest.raises(openai.APIStatusError) as caught:
        await chat("Hi", model=model)
    assert (caught.value.status_code, caught.value.code, desk.notes) == (424, "model_error", ["chore"])
    assert caught.value.body["error_id"]


async def test_a_failure_in_mid_stream_is_an_error(client, endpoint):
    endpoint.script = [Reply("Let me see.", calls=[Call("chore", {})]), DOWN]
    messages = [{"role": "user", "content": "Hi"}]
    async with await client.chat.completions.create(model="main", messages=messages, stream=True) as stream:
        assert (await anext(stream)).choices[0].delta.content.startswith("Let")
        with pytest.raises(openai.APIError) as caught:
            [each async for each in stream]
    assert caught.value.code == "model_error"


async def test_a_retry_after_a_lost_connection_runs_no_tool_again(chat, desk, endpoint):
    endpoint.script = lambda request: "Done." if request.messages[2:] else Call("chore", {"wait": True})
    asking = asyncio.create_task(chat("Hi"))
    await desk.noted("chore")
    asking.cancel()
    await desk.noted("cancelled")
    desk.release()
    assert await chat("Hello", ("assistant", "Yes?"), "Hi") == "Done."  # The same words, from someone else.
    with pytest.raises(openai.APIStatusError, match="automatic retry"):
        await chat("Hi", extra_headers={"x-stainless-retry-count": "1"})
    assert desk.notes == ["chore", "cancelled"]
    assert await chat("Hi") == "Done."


async def test_a_retry_runs_only_if_its_attempt_is_known_to_be_over(chat, endpoint):
    async def retry():
        with pytest.raises(openai.BadRequestError, match="automatic retry"):
            await chat("Hi", extra_headers={"x-stainless-retry-count": "1"})

    await retry()  # The attempt went to another replica.
    endpoint.script = [Reply("Late.", delay=30)]
    asking = asyncio.create_task(chat("Hi"))
    while not endpoint.requests:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    await retry()
    asking.cancel()
    await asyncio.wait([asking])
    assert len(endpoint.requests) == 1
