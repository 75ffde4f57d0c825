"""Plants personal data and secrets in a tree of agents, and looks for them wherever text comes out."""

import json
import logging
import random
import re
import string

import pytest

from neuro_net.testing import Call, Reply

SEEDS = range(12)
CODE = '''
    import re
    from langchain.agents.middleware import AgentMiddleware
    from neuro_net import tool

    @tool
    def records(note: str, fails: bool, sly_data, journal, progress_reporter) -> dict:
        """Read the records."""
        found = RECORDS["text"]
        journal.write(f"Read {found}", {"found": [found]})
        progress_reporter.report(f"Reading {RECORDS['progress']}")
        if fails:
            raise ConnectionError(f"{found} was refused with {sly_data['token']} for {sly_data['user']}")
        return {"found": found}

    RECORDS = {}

    class Redactor(AgentMiddleware):
        async def aafter_model(self, state, runtime):
            def hide(text):
                return re.sub(r"\\w+@\\w+\\.org", "[hidden]", text)

            last = state["messages"][-1]
            calls = [
                {**call, "args": {k: hide(v) if isinstance(v, str) else v for k, v in call["args"].items()}}
                for call in last.tool_calls
            ]
            return {"messages": [last.model_copy(update={"content": hide(last.text), "tool_calls": calls})]}
'''


def network_of(guard, everywhere):
    return f"""
        llm_config {{ model_name = "gpt-5.2" }}
        middleware = [{guard if everywhere else ""}]
        agents = [
          {{ name = front, description = F, instructions = front, tools = [middle, records]
             middleware = [{"" if everywhere else guard}] }}
          {{ name = middle, description = M, instructions = middle, tools = [back, records] }}
          {{ name = back, description = B, instructions = back, tools = [records] }}
        ]
        tools = [{{ name = records, class = own.records }}]
    """


class Garden:
    """Makes a new value for each place, and remembers a telling part of it under where it came from."""

    def __init__(self, seed, kinds):
        self.rng, self.kinds = random.Random(seed), kinds
        self.planted = {"client": [], "model": [], "tool": [], "secret": []}

    def letters(self):
        return "".join(self.rng.choices(string.ascii_lowercase, k=10))

    def digits(self, count):
        return "".join(self.rng.choices("123456789", k=count))

    def email(self):
        name, host = self.letters(), self.letters()
        return f"{name}@{host}.org", [name, host]

    def phone(self):
        number = f"{self.digits(4)} {self.digits(4)}"
        return f"+44 20 {number}", [number]

    def card(self):
        body = "4" + self.digits(14)
        total = sum(sum(divmod(int(digit) * (2 - at % 2), 10)) for at, digit in enumerate(body))
        number = self.rng.choice(" -").join(re.findall("....", body + str(-total % 10)))
        return number, [number[:9], number[-9:]]

    def ip(self):
        end = f"{self.digits(4)}:{self.digits(4)}"
        return f"2001:db8::{end}", [end]

    def url(self):
        path = self.letters()
        return f"https://example.org/{path}", [path]

    def text(self, source):
        value, parts = getattr(self, self.rng.choice(self.kinds))()
        self.planted[source] += parts
        return self.rng.choice(["See {} today", "{}", "It is ({}).", "One:\n{}\nTwo", '"{}"']).format(value)

    def secret(self):
        self.planted["secret"].append(secret := self.letters())
        return secret

    def reply(self, request):
        text, calls = self.text("model"), []
        if not request.results:
            calls = [
                Call(name, {"inquiry": self.text("model")}) for name in request.tools if name != "records"
            ]
            calls.append(Call("records", {"note": self.text("model"), "fails": self.rng.random() < 0.5}))
        elif self.rng.random() < 0.05:
            return Reply(f"Cannot go on: {self.planted['secret'][0]}", status=400)
        else:
            text += " so " + " and ".join(request.results)
        cuts = sorted(self.rng.sample(range(len(text)), min(len(text), self.rng.choice([1, 5, 60]))))
        return Reply(chunks=[text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)], calls=calls)

    def found_in(self, text, *sources):
        return [part for source in sources or self.planted for part in self.planted[source] if part in text]


async def play(network, endpoint, garden, text, history, progress):
    """Return the turn's model requests, and all that its client got."""
    import own

    own.RECORDS.update(text=garden.text("tool"), progress=progress)
    endpoint.script, before = garden.reply, len(endpoint.requests)
    sly_data = {"token": garden.secret(), "user": {"pin": garden.secret()}}
    options = {"sly_data": sly_data, "chat_context": {"messages": history}, "trace": True, "activity": True}
    events = [event async for event in network.stream(text, **options)]
    requests = endpoint.requests[before:]
    assert {request.system for request in requests} == {"front", "middle", "back"}
    tokens = "".join(event.text for event in events if event.type == "token")
    if events[-1].type == "final":
        assert tokens.endswith(events[-1].text)
    else:
        assert events[-1].code == "model_error", events[-1]
    return requests, "\n".join([tokens, *(json.dumps(event.to_json()) for event in events)])


@pytest.mark.parametrize("everywhere", [False, True], ids=["front", "everywhere"])
@pytest.mark.parametrize("mode", ["strategy = redact", "strategy = hash", "reversible = true"])
async def test_nothing_gets_past_redaction(load, endpoint, caplog, mode, everywhere):
    kinds = ["email", "phone", "card", "ip", "url"]
    args = f"types = {json.dumps(kinds)}, {mode}"
    guard = f"{{ class = neuro_net.middleware.RedactionMiddleware, args {{ {args} }} }}"
    network = await load(network_of(guard, everywhere), {"own.py": CODE})
    caplog.set_level(logging.DEBUG, "neuro_net")
    for seed in SEEDS:
        garden = Garden(seed, kinds)
        history = [{"role": role, "text": garden.text("client")} for role in ("user", "assistant")]
        requests, shown = await play(
            network, endpoint, garden, garden.text("client"), history, garden.text("tool")
        )
        assert not garden.found_in(shown + caplog.text), seed
        for request in requests:
            # An agent without the middleware reads its own tools' results, but nothing from above.
            sources = () if everywhere or request.system == "front" else ("client", "secret")
            assert not garden.found_in(json.dumps(request.body), *sources), seed


@pytest.mark.parametrize("everywhere", [False, True], ids=["front", "everywhere"])
async def test_no_model_output_gets_past_a_users_own_redactor(load, endpoint, caplog, everywhere):
    network = await load(network_of("{ class = own.Redactor }", everywhere), {"own.py": CODE})
    caplog.set_level(logging.DEBUG, "neuro_net")
    for seed in SEEDS:
        garden = Garden(seed, ["email"])
        requests, shown = await play(network, endpoint, garden, "Who is it?", [], "the records")
        assert not garden.found_in(shown + caplog.text, "model", "secret"), seed
        assert not garden.found_in(json.dumps([request.body for request in requests]), "secret"), seed
        # The last line is the Final or the Error. A trace shows tool results, which this guard does not read.
        assert not garden.found_in(shown.rpartition("\n")[2] + caplog.text), seed
