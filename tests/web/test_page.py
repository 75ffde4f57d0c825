import asyncio
import itertools
import random
import re
import subprocess
import sys

import pytest
from playwright.async_api import expect

from neuro_net.testing import Call, Reply

LONG_ID = 9007199254740993


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")


def answers(page):
    return page.locator(".assistant:has(footer) > p")


def step(page, text):
    return page.get_by_role("option").filter(has_text=text)


async def test_tokens_stream_while_the_working_nodes_are_lit(page, project, endpoint):
    endpoint.script = [Reply("One moment.", calls=[Call("chore", {"wait": True})]), "It has shipped."]
    await expect(page.locator("[data-name=clerk] li")).to_have_text(["1Polite", "2Strict"])
    await page.get_by_role("button", name="Where is my order?").click()
    await expect(page.locator(".assistant")).to_have_text("One moment.")
    await expect(page.locator(".node.working b")).to_have_text(["desk", "chore"])
    (project.root / "go").touch()
    await expect(answers(page)).to_have_text(["One moment.", "It has shipped."])
    await expect(page.locator(".node.working")).to_have_count(0)


async def test_the_steps_of_a_workflow_are_lit_in_turn(visit, project, endpoint):
    steps = """
        llm_config.model_name = gpt-4o
        agents = [{ name = ask, instructions = Ask }]
        tools = [
          { name = look, class = coded_tools.shop.chore }
          { name = chore, class = coded_tools.shop.chore, inputs.wait = true }
        ]
        edges = [{ from = ask, to = look }, { from = look, to = chore }, { from = chore, to = END }]
    """
    endpoint.script = ["Asked."]
    page = await visit({"registries/main.hocon": steps})
    await expect(page.locator(".node.tool b")).to_have_text(["look", "chore"])
    await say(page, "Go")
    await expect(page.locator(".node.working b")).to_have_text(["workflow", "chore"])
    (project.root / "go").touch()
    await expect(page.locator(".node.visited")).to_have_count(4)


async def test_an_approval_shows_the_marks_that_would_reorder_its_arguments(page, endpoint):
    endpoint.script = [Call("refund", {"order": 7, "amount": 9, "note": "\u202e12-34"})]
    await say(page, "Pay")
    await expect(page.locator(".approval pre")).to_contain_text(r"\u202e12-34")


async def test_a_failure_is_shown_and_the_chat_goes_on(page, endpoint):
    endpoint.script = [Reply("down", status=500), "Back."]
    await say(page, "Hi")
    await expect(page.locator("#log .error")).to_contain_text("model_error")
    await say(page, "Again")
    await expect(answers(page)).to_have_text("Back.")


async def test_an_approval_survives_a_reload_and_takes_edits(page, endpoint):
    endpoint.script = [Call("refund", {"order": LONG_ID, "amount": 90}), "Paid."]
    await say(page, "Refund me")
    await expect(page.locator(".approval pre")).to_contain_text(str(LONG_ID))
    await page.reload()
    await page.get_by_role("button", name="Edit arguments").click()
    arguments, approve = page.get_by_label("Arguments"), page.get_by_role("button", name="Approve")
    asked = await arguments.input_value()
    await arguments.fill('{"amount": "all"}')
    await approve.click()
    await expect(page.locator("#log .error")).to_contain_text("invalid_request")
    await arguments.fill(asked.replace(": 90\n", ": 9\n"))
    await approve.click()
    await expect(answers(page)).to_have_text("Paid.")
    await expect(page.locator(".approval")).to_have_count(0)
    assert f"refunded 9 on {LONG_ID}" in endpoint.requests[1].last


async def test_approvals_are_answered_one_by_one(page, endpoint):
    endpoint.script = [[Call("refund", {"order": n, "amount": 5}) for n in (71, 72)], "Half."]
    await say(page, "Refund both")
    first, second = (page.locator(".approval", has_text=f'"order": {n}') for n in (71, 72))
    await first.get_by_role("button", name="Approve").click()
    await expect(first).to_have_count(0)
    await second.get_by_label("Reason or answer").fill("Too late.")
    await second.get_by_role("button", name="Reject").click()
    await expect(answers(page)).to_have_text("Half.")
    paid, refused = endpoint.requests[1].results
    assert (paid, "Too late." in refused) == ("refunded 5 on 71", True)


async def test_the_timeline_shows_each_step(page, endpoint):
    endpoint.script = [Call("clerk", {"inquiry": "Order 7?"}), Call("chore", {}), "No luck.", "Sorry."]
    await say(page, "Hi")
    await expect(answers(page)).to_have_text("Sorry.")
    model = "Model call"
    await expect(page.locator(".step b")).to_have_text(
        ["Hi", "desk", model, "clerk", model, "Polite", "Strict", "chore", model, "Polite", model]
    )
    await expect(step(page, "Strict")).to_contain_text("wrap_tool_callblocked")
    await expect(step(page, "Polite").first).to_contain_text("changed")
    await expect(step(page, "clerk").locator("> span:nth-child(n+3)")).to_have_text(
        [re.compile(r"\d m?s$"), "30", re.compile(r"^\$0\.0")]
    )
    await expect(step(page, model).first).to_contain_text("15")
    await step(page, "Polite").first.click()
    await expect(page.locator("#detail")).to_contain_text("Changed")
    await step(page, "clerk").click()
    await expect(page.locator("#detail pre")).to_contain_text(["Look, please.", "Order 7?", "No luck."])


async def test_markup_stays_text(page, endpoint):
    markup = (
        '<script>window.ran = 1</script> <img src=x onerror="window.ran = 1"> [a](javascript:window.ran=1)'
    )
    endpoint.script = [f"{markup}\n\n![chart](http://127.0.0.1:9/chart.png)"]
    await say(page, markup)
    await expect(answers(page)).to_have_text([markup, "chart"])
    await expect(page.locator("#log .user")).to_have_text(markup)
    await step(page, "desk").click()
    await expect(page.locator("#detail")).to_contain_text(markup)
    await expect(page.locator("body script, #log img, #detail img, a[href^=javascript]")).to_have_count(0)
    assert await page.evaluate("window.ran") is None
    policy = (await page.request.get(page.url)).headers["content-security-policy"]
    assert (policy.startswith("default-src 'none'"), "unsafe" in policy) == (True, False)


RENDER = """async (texts) => {
    const [{ markdown }, { el }] = await Promise.all([import("./markdown.js"), import("./dom.js")]);
    return texts.map((text) => el("div", {}, markdown(text)).innerHTML);
}"""
MARKDOWN = {
    "**a *b* c** `<d>` ~~e~~": "<p><strong>a <em>b</em> c</strong> <code>&lt;d&gt;</code> <del>e</del></p>",
    r"snake_case_name, 2 * 3 * 4, \*a\*": "<p>snake_case_name, 2 * 3 * 4, *a*</p>",
    "# A\n> b\n\n---": "<h3>A</h3><blockquote><p>b</p></blockquote><hr>",
    "```py\n**a**\n\nb": "<pre>**a**\n\nb</pre>",
    "3. a\n   - b\n\n4. c": '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>',
    "| a |\n|---|\n| b |": "<table><tr><th>a</th></tr><tr><td>b</td></tr></table>",
}


async def test_markdown(page):
    assert await page.evaluate(RENDER, [*MARKDOWN]) == [*MARKDOWN.values()]
    pieces, chance = [*"*_`~[]()<>|#-\\\n \n", "```", "1. ", "- ", "x", "javascript:"], random.Random(1)
    texts = ["".join(chance.choices(pieces, k=60)) for _ in range(500)]
    texts += [f"{each * 20_000}x" for each in ("> ", "- ", "**a ", "[", "`")]
    for text, html in zip(texts, await page.evaluate(RENDER, texts), strict=True):
        assert "<a" not in html
        assert html.count("x") == text.count("x") or "<pre>" in html  # A fence's language is not shown.


async def test_it_works_by_keyboard(page, endpoint):
    async def tab_to(target, key="Tab"):
        for _ in range(30):
            await page.keyboard.press(key)
            if await target.evaluate("(node) => node === document.activeElement"):
                return
        pytest.fail(f"{key} does not reach {target}")

    endpoint.script = [Call("refund", {"order": 1, "amount": 2}), "Paid.", Call("chore", {"wait": True})]
    for key in ("/", "a", "Shift+Enter", "b", "Enter"):
        await page.keyboard.press(key)
    await expect(page.get_by_role("status")).to_have_text("Approval needed.")
    await tab_to(page.get_by_role("button", name="Approve"), "Shift+Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("status")).to_have_text("Paid.")
    assert endpoint.requests[0].last == "a\nb"
    await tab_to(page.get_by_role("listbox"))
    for key in ("Home", "ArrowDown"):
        await page.keyboard.press(key)
    await expect(page.locator("#detail h3")).to_have_text("desk")
    for key in ("/", "c", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".working[data-name=chore]")).to_have_count(1)
    await page.keyboard.press("Escape")
    await expect(page.locator("#log .notice").last).to_have_text("Stopped")


async def test_5000_events_make_few_nodes(page, endpoint):
    endpoint.script = [Call("chore", {"reports": 5000}), "Done."]
    await say(page, "Hi")
    await expect(answers(page)).to_have_text("Done.")
    await expect(step(page, "Report 4999")).to_be_in_viewport()
    await expect(step(page, "Report 4999")).to_have_attribute("aria-setsize", "5005")
    assert await page.locator("*").count() < 1000
    await page.get_by_role("listbox").press("Home")
    await expect(step(page, "Report 0")).to_be_in_viewport()


async def test_a_session_reopens_and_is_deleted(page, endpoint):
    endpoint.script = ["One.", "Two."]
    await say(page, "First")
    await expect(answers(page)).to_have_text("One.")
    await page.get_by_role("button", name="New chat").click()
    await page.reload()
    await page.locator("#sessions a").click()
    await expect(page.locator("#log article")).to_have_text(["First", "One."])
    await say(page, "Second")
    await expect(answers(page)).to_have_text("Two.")
    assert len(endpoint.requests[1].messages) == 4
    page.once("dialog", lambda question: question.accept())
    await page.get_by_role("button", name="Delete").click()
    await expect(page.locator("#sessions")).to_have_text("None yet.")
    await expect(page.locator("#log article")).to_have_count(0)


async def test_sly_data_has_a_form(page, endpoint):
    endpoint.script = [Call("chore", {}), "Done."]
    await page.get_by_role("button", name="Private data 1 needed").click()
    await page.get_by_label("customer").fill(str(LONG_ID))
    await page.get_by_label("tier").select_option("gold")
    await expect(page.get_by_label("api_key")).to_have_attribute("type", "password")
    for other in ('{"vip": tru', '{"vip": true}'):
        await page.get_by_label("Other values").fill(other)
        await page.get_by_role("button", name="Save").click()
    await say(page, "Hi")
    await expect(answers(page)).to_have_text("Done.")
    assert endpoint.requests[1].last.startswith(f"{{'vip': True, 'customer': {LONG_ID}, 'tier': 'gold'")
    assert await page.evaluate("localStorage.length + sessionStorage.length") == 0


async def test_a_load_error_shows_and_clears_on_save(page, project):
    file = project.registries / "main.hocon"
    sound = file.read_text()
    file.write_text(sound.replace("[clerk, refund,", "[clerc, refund,"))
    await expect(page.locator("#problems")).to_contain_text(re.compile(r"registries/main\.hocon:5 .*clerc"))
    file.write_text(sound.replace("clerk", "scribe"))
    await expect(page.locator("#problems")).to_be_hidden()
    await expect(page.locator("[data-name=scribe]")).to_be_visible()


async def test_it_asks_for_a_key_and_works_without_the_trace_scope(visit, project, endpoint):
    endpoint.script = [Call("chore", {}), "Hello."]
    page = await visit(auth="keys")
    command = [
        sys.executable,
        "-P",
        "-m",
        "neuro_net",
        "keys",
        "create",
        "--tenant",
        "a",
        "--scope",
        "agents:*:run",
    ]
    key = await asyncio.to_thread(subprocess.check_output, command, cwd=project.root, text=True)
    await page.get_by_label("API key or token").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("did not accept")).to_be_visible()
    await page.get_by_label("API key or token").fill(key.strip())
    await page.keyboard.press("Enter")
    await say(page, "Hi")
    await expect(answers(page)).to_have_text("Hello.")
    await expect(page.locator(".step b")).to_contain_text(["Hi", "not traced", "desk", "chore"])
    assert await page.evaluate("localStorage.length + document.cookie") == "0"


async def test_fifty_agents_do_not_overlap_and_a_phone_shows_each_pane(visit):
    chance, callees = random.Random(1), {f"a{n}": set() for n in range(50)}
    for n in range(1, 50):
        for _ in range(chance.choice([1, 1, 2])):
            callees[f"a{chance.randrange(n // 4 + 1)}"].add(f"a{n}")
    agents = "\n".join(
        f"{{ name = {name}, description = Big, instructions = Go, tools = [{', '.join(sorted(tools))}] }}"
        for name, tools in callees.items()
    )
    page = await visit({"registries/big.hocon": f"llm_config.model_name = gpt-4o\ntools = [{agents}]"})
    await expect(page.locator("#census")).to_have_text("50 agents")
    assert set(await page.locator(".node b").all_text_contents()) == set(callees)
    boxes = await page.locator(".node").evaluate_all("(all) => all.map((n) => n.getBoundingClientRect())")
    for a, b in itertools.combinations(boxes, 2):
        assert a["right"] < b["x"] or b["right"] < a["x"] or a["bottom"] < b["y"] or b["bottom"] < a["y"]
    await page.set_viewport_size({"width": 360, "height": 700})
    for pane in ("sidebar", "graph", "timeline", "chat"):
        await page.locator(f"#views [value={pane}]").click()
        await expect(page.locator(f"#{pane}")).to_be_in_viewport(ratio=1)
