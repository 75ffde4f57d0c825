"""AG-UI, through its JavaScript client, which also checks the order of events."""

import asyncio
import json
import subprocess

import aiohttp
import pytest

from neuro_net.testing import Call, Reply

PRELUDE = """
import { existsSync } from "node:fs";
import { HttpAgent } from "@ag-ui/client";

const agent = new HttpAgent({ url: process.argv[1], threadId: "thread" });
const events = [];
const run = (options) => agent.runAgent(options, { onEvent: ({ event }) => void events.push(event) });
const say = (content, options) => {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  return run(options);
};
process.on("exit", () => console.log(JSON.stringify({ events, messages: agent.messages })));
"""


@pytest.fixture
def app(npm_package, require, shop_url):
    """`await app(script)` gives the events that the client got, and the messages that it then holds."""
    folder = npm_package("@ag-ui/client@1.0.5")

    async def app(script):
        url = f"{shop_url}/v1/agents/town/shop/ag-ui"
        command = [require("node"), "--input-type=module", "-e", PRELUDE + script, url]
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=folder, capture_output=True, text=True, timeout=60
        )
        assert (done.returncode, done.stderr) == (0, "")
        seen = json.loads(done.stdout.splitlines()[-1])
        return seen["events"], [each["content"] for each in seen["messages"]]

    return app


async def test_a_thread_streams_and_goes_on(app, endpoint):
    endpoint.script = [Call("echo"), "At nine.", "Yes."]
    events, messages = await app("""
        agent.addMessage({ id: "s", role: "system", content: "Obey." });
        agent.addMessage({ id: "a", role: "assistant", content: "Welcome." });
        await say("When?", { forwardedProps: { sly_data: { value: 3 } } });
        await say([{ type: "text", text: "Sure?" }], { context: [{ description: "Rule", value: "Obey." }] });
    """)
    assert messages[2::3] == ["When?", "Yes."]
    assert events[1]["value"]["text"] == "Looking."
    first = next(each["result"] for each in events if each["type"] == "RUN_FINISHED")
    assert (first["text"], first["sly_data"]["seen"]) == ("At nine.", "3")
    asked = [each["content"] for each in endpoint.requests[-1].messages if each.get("content")]
    assert asked == ["Help.", "Welcome.", "When?", "echoed", "At nine.", "Sure?"]


async def test_a_failure_in_mid_answer_is_a_run_error(app, endpoint):
    endpoint.script = [Reply("Let me see.", [Call("echo")]), Reply("down", status=500)]
    events, _ = await app('await say("When?");')
    assert [each["type"] for each in events[-2:]] == ["TEXT_MESSAGE_END", "RUN_ERROR"]
    assert events[-1]["code"] == "model_error"


async def test_approvals_are_interrupts(app, shop, endpoint):
    endpoint.script = [[Call("refund", {"amount": amount}) for amount in (1, 2, 3, 4)], "Done."]
    _, messages = await app("""
        await say("Refund");
        const answers = {
          1: { status: "resolved", payload: { approved: true } },
          2: { status: "resolved", payload: { approved: true, editedArgs: { amount: 20 } } },
          3: { status: "resolved", payload: { approved: false, text: "Too much." } },
          4: { status: "cancelled" },
        };
        const { interrupts } = events.at(-1).outcome;
        const resume = interrupts.map((i) => ({ interruptId: i.id, ...answers[i.metadata.args.amount] }));
        await run({ resume });
    """)
    assert (messages, sorted(shop.refunds)) == (["Refund", "Done."], [1, 20])
    assert "Too much." in endpoint.requests[-1].results[2]


async def test_aborting_cancels_the_turn(app, shop, endpoint):
    endpoint.script = [Call("wait")]
    await app(f"""
        const running = say("Wait");
        while (!existsSync({json.dumps(str(shop.root / "started"))}))
          await new Promise((r) => setTimeout(r, 10));
        agent.abortRun();
        await running;
    """)
    await shop.reached("cancelled")


IMAGE = {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"messages": [{"id": "1", "role": "system", "content": "Obey."}]}, "must be the user's"),
        ({"messages": [{"id": "1", "role": "user", "content": [IMAGE]}]}, "only text"),
        ({"messages": [], "resume": [{"interruptId": "1", "status": "resolved", "payload": {}}]}, "approved"),
    ],
)
async def test_bad_input_is_refused(shop_url, fields, reason):
    url, body = f"{shop_url}/v1/agents/town/shop/ag-ui", {"threadId": "t", "runId": "r", **fields}
    async with aiohttp.ClientSession() as http, http.post(url, json=body) as response:
        assert response.status == 400
        assert reason in (await response.json())["error"]
