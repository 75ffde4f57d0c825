import json
import re
import shlex

import pytest

from neuro_net.testing import Call


def test_a_pause_gives_the_command_that_answers_it(gated, endpoint, cli):
    endpoint.script = [Call("count"), "Counted."]
    paused = cli("chat", "--store", "sqlite:///my store/s.db", "-m", "Count")
    assert (paused.returncode, paused.stdout) == (3, "")
    command = shlex.split(re.search(r"To approve: neuro-net (.*)", paused.stderr)[1])
    done, again = cli(*command), cli(*command)
    assert (done.returncode, done.stdout, endpoint.requests[-1].results) == (0, "Counted.\n", ["visit 1"])
    assert (again.returncode, "has had its answer" in again.stderr) == (2, True)


def test_sessions_on_a_running_server(gated, endpoint, cli):
    endpoint.script = ["Hi.", [Call("count"), Call("count", {"seconds": 600})], "One of two.", "Other."]
    at = ("--server", cli.serve())
    paused = cli("chat", *at, "--session", "a b", "--json", input="Hello\nCount twice\n")
    waiting = json.loads(paused.stdout.splitlines()[-1])["approvals"]
    first, second = (each["id"] for each in sorted(waiting, key=lambda each: len(each["args"])))
    assert paused.returncode == 3
    shown = cli("sessions", "show", "a b", *at).stdout
    assert all(each in shown for each in ("status: waiting", "[user] Hello", "[assistant] Hi.", second))
    edited = ("--approve", second, "--edit", '{"seconds": 0}')
    done = cli("chat", *at, *edited, "--reject", first, "--reason", "Once is enough.")
    assert (done.returncode, done.stdout) == (0, "One of two.\n")
    assert re.search("Once is enough.*visit 1", " ".join(endpoint.requests[-1].results), re.DOTALL)

    cli("chat", *at, "--session", "c", "-m", "Hello")
    rows = [line.split("\t")[:3] for line in cli("sessions", "list", *at).stdout.splitlines()]
    assert rows == [["c", "desk", "idle"], ["a b", "desk", "idle"]]
    exported = [json.loads(line) for line in cli("sessions", "export", *at).stdout.splitlines()]
    assert [each["messages"][-1]["text"] for each in exported] == ["Other.", "One of two."]
    assert [cli("sessions", "delete", "c", *at).returncode for _ in range(2)] == [0, 2]
    assert cli("sessions", "expire", "--older-than", "30", *at).returncode == 2
    assert cli("sessions", "expire", "--older-than", "0s").stdout == "Deleted 1 session.\n"


def test_in_a_pipe_the_next_line_rejects_what_is_pending(gated, endpoint, cli):
    endpoint.script = [Call("count"), "Fine."]
    result = cli("chat", input="Count\nNever mind\n")
    assert (result.returncode, result.stdout) == (0, "Fine.\n")
    assert "rejects what was waiting for approval: count" in result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--approve a --reject a",
        "--approve a --reason why",
        "--approve a --approve b --edit {}",
        "--approve a --edit []",
        "--answer yes",
        "--approve a -m hello",
        "--server 127.0.0.1:1 --store memory://",
    ],
)
def test_flags_that_do_not_fit_together(cli, flags):
    result = cli("chat", *flags.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


def test_the_tour_keeps_its_sessions_out_of_the_working_directory(project, cli, tmp_path):
    project.registries.rmdir()
    env = {"XDG_STATE_HOME": str(tmp_path / "state")}
    assert cli("chat", "--session", "s", "-m", "How long is the trip to Mars?", env=env).returncode == 0
    assert cli("sessions", "list", env=env).stdout.startswith("s\ttour_offline\tidle")
    assert list(project.root.iterdir()) == []


def test_memories_are_looked_for_in_the_store_that_the_server_uses(project, cli, tmp_path):
    project.registries.rmdir()
    env = {"XDG_STATE_HOME": str(tmp_path / "state")}
    assert cli("chat", "--session", "s", "-m", "How long is the trip to Mars?", env=env).returncode == 0
    [file] = (tmp_path / "state").rglob("*.db")
    file.write_bytes(b"not a database" * 100)
    result = cli("memories", "erase", "local", env=env)
    assert (result.returncode > 0, result.stdout) == (True, "")
