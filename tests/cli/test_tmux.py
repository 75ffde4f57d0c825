"""The console on a real terminal."""

import re
import shlex
import stat
import subprocess
import uuid

import pytest

from neuro_net.testing import Call, Reply


class Tmux:
    def __init__(self, cli, until):
        self.cli, self.until, self.socket = cli, until, f"neuro-net-{uuid.uuid4().hex}"

    def __call__(self, *args, check=True):
        command = ["tmux", "-u", "-f", "/dev/null", "-L", self.socket, *args]
        return subprocess.run(command, check=check, capture_output=True, encoding="utf-8").stdout

    def start(self, *args):
        script = f'{shlex.join([*self.cli.command, *args])}; echo "exit $?"; read line'
        size = ["-x", "80", "-y", "20"]
        self("new-session", "-d", *size, "-c", self.cli.root, "bash", "-c", script)

    @property
    def text(self):
        return self("capture-pane", "-p", "-S", "-").rstrip()

    def wait_for(self, pattern):
        self.until(lambda: re.search(rf"{pattern}|exit \d+$", self.text, re.DOTALL), lambda: self.text)
        assert re.search(pattern, self.text, re.DOTALL)

    def enter(self, text, answer):
        self("send-keys", text, "Enter")
        self.wait_for(f"{answer}.*\n>$")


@pytest.fixture
def tmux(require, cli, until):
    require("tmux")
    tmux = Tmux(cli, until)
    yield tmux
    tmux("kill-server", check=False)


def test_a_chat_at_a_terminal(desk, endpoint, tmux, until):
    steps = [f"step {number}." for number in range(60)]
    tall = "# Plan\n\n" + "".join(f"- {step}\n" for step in steps) + "\nThat is **all**."
    endpoint.script = [
        Reply("Let me look.", calls=[Call("count")]),
        tall,
        Call("count", {"seconds": 600}),
        "Pasted.",
        "Traced.",
    ]
    tmux.start("chat", "--history", "typed")
    tmux.wait_for(r"Answers order questions.*\n>$")

    tmux("send-keys", "Where", "Tab")
    tmux.wait_for(r"> Where is my order\?")
    tmux.enter("", "That is all.")
    assert re.findall(r"step \d+\.", tmux.text) == steps
    assert tmux.text.count("Let me look.") == 1

    tmux("send-keys", "Slowly", "Enter")
    tmux.wait_for(r"desk > count +1s")
    tmux("send-keys", "C-c")
    tmux.wait_for(r"Cancelled.*\n>$")
    until((desk.root / "cancelled").exists)

    tmux("set-buffer", "two\nlines")
    tmux("paste-buffer", "-p")
    tmux.enter("", "Pasted.")
    asked = [message["content"] for message in endpoint.requests[-1].messages if message["role"] == "user"]
    assert asked == ["Where is my order?", "two\nlines"]

    tmux.enter("/usage", r"Total +3 +30 +15")
    tmux.enter("/hlep", "did you mean '/help'")
    tmux.enter("/help", "Start a new conversation")
    tmux.enter("/new", "This is a new conversation")
    tmux.enter("/trace", "Trace is on")
    tmux("send-keys", *["Up"] * 6)
    tmux.enter("", r"desk: \[user\] two lines.*Traced\.")
    assert len(endpoint.requests[-1].messages) == 2

    tmux("send-keys", "C-d")
    tmux.wait_for("exit 0$")
    assert stat.S_IMODE((desk.root / "typed").stat().st_mode) == 0o600


def test_with_several_networks_it_asks_for_one(desk, tmux):
    desk.write({"registries/other.hocon": (desk.registries / "desk.hocon").read_text()})
    tmux.start("chat")
    tmux.wait_for(r"1  desk.*2  other.*Which network\?")
    tmux.enter("2", "\nother\nAnswers order")
    tmux("send-keys", "/quit", "Enter")
    tmux.wait_for("exit 0$")


def test_approvals_are_asked_inline_and_a_session_is_resumed(gated, endpoint, tmux):
    endpoint.script = [
        Reply(calls=[Call("count", {"seconds": 600})], delay=1),
        "Counted.",
        Call("count"),
        "Not counted.",
    ]
    tmux.start("chat")
    tmux.wait_for(r"\n>$")
    tmux("send-keys", "Count", "Enter")
    tmux.until(lambda: endpoint.requests)
    tmux("send-keys", "y", "Enter")  # Typed before the question, so it must not approve.
    tmux.wait_for(r'"seconds": 600.*\[l\]ater:$')
    tmux("send-keys", "e", "Enter")
    tmux.wait_for(r'Arguments: \{"seconds":600\}')
    tmux("send-keys", *["BSpace"] * 4)
    tmux.enter("0}", "Counted.")
    tmux("send-keys", "Again", "Enter")
    tmux.wait_for(r"Again.*\[l\]ater:$")
    tmux.enter("l", "Still waiting")
    tmux("send-keys", "C-d")
    tmux.wait_for("exit 0$")
    id = re.search(r"To resume: neuro-net chat --session (\w+)", tmux.text)[1]

    tmux("kill-server")
    tmux.socket += "-2"
    tmux.start("chat", "--session", id)
    tmux.wait_for(r"\[user\] Count.*\[assistant\] Counted.*\[l\]ater:$")
    tmux("send-keys", "n", "Enter")
    tmux.wait_for(r"Reason \(optional\):$")
    tmux.enter("Too soon", "Not counted.")
    assert "Too soon" in endpoint.requests[-1].results[0]
