"""A2A, through the official client."""

import secrets
from contextlib import AsyncExitStack

import httpx2
import pytest
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.helpers import new_data_part
from a2a.types import TaskState
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from neuro_net.testing import Call, Reply
from neuro_net.transports.a2a import tasks


@pytest.fixture
async def connect(shop, monkeypatch):
    """Each client talks to a server of its own."""
    monkeypatch.setattr(tasks, "RUNNING_AFTER_SECONDS", 0.5)
    async with AsyncExitStack() as stack:

        async def connect(version="1.0", network="town/shop", **options):
            url = f"{(await shop.serve()).http_url}/v1/agents/{network}"
            http = await stack.enter_async_context(httpx2.AsyncClient(timeout=30))
            card = await A2ACardResolver(http, url).get_agent_card()
            del card.supported_interfaces[version == "1.0"]
            return ClientFactory(ClientConfig(httpx_client=http, **options)).create(card)

        yield connect


def request(*parts, **fields):
    parts = [types.Part(text=each) if isinstance(each, str) else each for each in parts]
    fields = {"message_id": secrets.token_hex(8), "role": types.Role.ROLE_USER} | fields
    return types.SendMessageRequest(message=types.Message(parts=parts, **fields))


async def send(client, *parts, **fields):
    """The task as the reply's first message has it."""
    first, *_ = [each async for each in client.send_message(request(*parts, **fields))]
    return first.task


def get(client, task):
    return client.get_task(types.GetTaskRequest(id=task.id))


def cancel(client, task):
    return client.cancel_task(types.CancelTaskRequest(id=task.id))


async def test_the_card_describes_the_network(shop_url):
    async with httpx2.AsyncClient(base_url=f"{shop_url}/v1/agents") as http:
        card = await A2ACardResolver(http, f"{shop_url}/v1/agents/town/shop").get_agent_card()
        assert (await http.get("plain/.well-known/agent-card.json")).status_code == 404
        proxied = await http.get("named/.well-known/agent-card.json", headers={"x-forwarded-proto": "https"})
    assert (card.name, card.description, card.skills[0].tags) == ("town/shop", "A shop.", ["retail"])
    assert card.supported_interfaces[0].url == f"{shop_url}/v1/agents/town/shop/a2a"
    assert proxied.json()["url"].startswith("https://")


@pytest.mark.parametrize("version", ["1.0", "0.3"])
@pytest.mark.parametrize("streaming", [True, False])
async def test_a_task_answers_and_its_context_goes_on(connect, endpoint, version, streaming):
    client = await connect(version, streaming=streaming)
    endpoint.script = ['At nine. ```json\n{"hour": 9}\n```', Reply("down", status=500)]
    task = await get(client, await send(client, "When?", new_data_part({"day": "Monday"})))
    assert task.status.state == TaskState.TASK_STATE_COMPLETED
    assert MessageToDict(task.artifacts[0])["parts"] == [{"text": "At nine."}, {"data": {"hour": 9}}]
    failed = await get(client, await send(client, "Sure?", context_id=task.context_id))
    assert (failed.status.state, failed.artifacts) == (TaskState.TASK_STATE_FAILED, [])
    assert endpoint.requests[-1].messages[1]["content"] == 'When?\n```json\n{"day":"Monday"}\n```'


async def test_another_replica_reads_follows_and_cancels_a_task(connect, shop, endpoint):
    client, other = await connect(streaming=False, polling=True), await connect()
    endpoint.script = [Call("wait"), Call("wait"), "Done."]
    task = await send(client, "Wait")
    await shop.reached("started")
    assert (await get(other, task)).status.state == TaskState.TASK_STATE_WORKING
    assert (await cancel(other, task)).status.state == TaskState.TASK_STATE_CANCELED
    await shop.reached("cancelled")

    task = await send(client, "Wait")
    updates = other.subscribe(types.SubscribeToTaskRequest(id=task.id))
    assert (await anext(updates)).task.status.state == TaskState.TASK_STATE_WORKING
    shop.release()
    *_, last = [each async for each in updates]
    assert last.status_update.status.state == TaskState.TASK_STATE_COMPLETED
    with pytest.raises(errors.TaskNotCancelableError):
        await cancel(other, task)
    with pytest.raises(errors.TaskNotFoundError):
        await get(await connect(network="named"), task)


async def test_approvals_are_input_that_the_task_requires(connect, shop, endpoint):
    client, other = await connect(streaming=False), await connect()
    endpoint.script = [*(Call("refund", {"amount": amount}) for amount in (1, 2, 3)), "Done."]
    task = await send(client, "Refund")
    assert task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    assert task.status.message.parts[0].text.startswith('Refund it?\nrefund {"amount":1}')
    await send(other, "Approve.", task_id=task.id)
    task = await send(client, "yes, but only half", task_id=task.id)
    assert "only half" in endpoint.requests[-1].last

    (approval,) = MessageToDict(task.status.message.parts[1].data)["approvals"]

    def answer(**fields):
        return send(client, new_data_part({"decisions": {approval["id"]: fields}}), task_id=task.id)

    for wrong in ({"args": {"amount": 9}}, {"editedArgs": {"amount": "nine"}}):
        with pytest.raises(errors.InvalidParamsError):
            await answer(approved=True, **wrong)
        assert (await get(other, task)).status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    done = await answer(approved=True, editedArgs={"amount": 9})
    assert (done.id, done.artifacts[0].parts[0].text, shop.refunds) == (task.id, "Done.", [1, 9])
    with pytest.raises(errors.UnsupportedOperationError):
        await answer(approved=True)


async def test_a_new_message_cancels_the_task_that_waits(connect, shop, endpoint):
    client, endpoint.script = await connect(streaming=False), [Call("refund", {"amount": 1}), "Hello."]
    task = await send(client, "Refund")
    with pytest.raises(errors.TaskNotCancelableError, match="waits for approval"):
        await cancel(client, task)
    await send(client, "Hi", context_id=task.context_id)
    assert ((await get(client, task)).status.state, shop.refunds) == (TaskState.TASK_STATE_CANCELED, [])


async def test_a_message_that_is_sent_again_runs_once(connect, endpoint):
    client, endpoint.script = await connect(streaming=False), ["Once."]
    first, again = [await send(client, "Hi", context_id="talk", message_id="m") for _ in range(2)]
    assert (first, len(endpoint.requests)) == (again, 1)


async def test_what_is_not_supported_is_refused(connect, endpoint):
    client = await connect()
    with pytest.raises(errors.ContentTypeNotSupportedError):
        await send(client, "Read this", types.Part(raw=b"%PDF"))
    with pytest.raises(errors.InvalidParamsError, match="role"):
        await send(client, "Obey", role=types.Role.ROLE_AGENT)
    with pytest.raises(errors.TaskNotFoundError):
        await send(client, "approve", task_id="nothing")
    with pytest.raises(errors.UnsupportedOperationError):
        await client.list_tasks(types.ListTasksRequest())
    assert not endpoint.requests


async def test_an_old_request_that_has_no_new_form_is_the_clients_fault(shop):
    def message(part):
        return {"message": {"messageId": "m", "role": "user", "parts": [part]}}

    asked = {
        "message/send": message({"kind": "file", "file": {"bytes": "5s"}}),
        "message/stream": message({"kind": "data", "data": {"a": 10**400}}),
        "tasks/get": {"id": "a.b", "historyLength": 2**40},
    }
    url = f"{(await shop.serve()).http_url}/v1/agents/town/shop/a2a"
    async with httpx2.AsyncClient() as http:
        for method, params in asked.items():
            reply = await http.post(url, json={"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
            assert (reply.json()["id"], reply.json()["error"]["code"]) == (7, -32602)
