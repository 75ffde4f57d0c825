import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from neuro_net.testing import Call


@pytest.fixture
def run(tmp_path):
    def run(*args, code=0):
        command = [sys.executable, "-P", "-m", "neuro_net", *args]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=120)
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout if code < 2 else result.stdout + result.stderr

    return run


def test_a_new_project_validates_passes_and_draws_with_no_key(run, tmp_path):
    run("init", ".")
    (tmp_path / ".env").write_bytes((tmp_path / ".env.example").read_bytes())
    assert ".env" in (tmp_path / ".gitignore").read_text().split()
    assert run("validate") == "1 network loaded, 0 errors, 0 warnings\n"
    assert "1 passed" in run("test")
    assert run("graph", "desk") == "desk  [RedactionMiddleware > LookupLimit]\n└── find_order (tool)\n"
    assert "did you mean 'desk'" in run("graph", "dsek", code=2)


def test_init_overwrites_nothing(run, tmp_path):
    (tmp_path / "README.md").write_text("Mine.")
    assert "kept  README.md" in run("init", ".")
    assert (tmp_path / "README.md").read_text() == "Mine."
    (tmp_path / "other/registries").mkdir(parents=True)
    (mine := tmp_path / "other/registries/desk.hocon").write_text("Mine.")
    assert "desk.hocon exists already" in run("init", "other", code=2)
    assert [path for path in (tmp_path / "other").rglob("*") if path.is_file()] == [mine]
    assert "exists already" in run("init", "README.md", code=2)


def test_exit_codes_and_junit(run, tmp_path):
    run("init", ".")
    case = 'agent = desk, script = ["<a>\\u001b"], interactions = [{ text = Hi, response.text.%s = b }]'
    (tmp_path / "tests/wrong.hocon").write_text(case % "value")
    assert 'tests/wrong.hocon:1: text should be "b"' in run("test", code=1)
    (tmp_path / "tests/misspelt.hocon").write_text(case % "valeu")
    assert "1 passed, 1 failed, 1 broken" in run("test", "--junit", "out/junit.xml", code=2)
    suite = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    outcomes = {case.get("name"): [each.tag for each in case] for case in suite}
    assert outcomes == {"misspelt.hocon": ["error"], "order_status.hocon": [], "wrong.hocon": ["failure"]}
    assert "no test cases" in run("test", "nowhere", code=2)


def test_a_recording_replays_in_another_process(run, tmp_path, endpoint, monkeypatch):
    run("init", ".")
    network = tmp_path / "registries/desk.hocon"
    network.write_text(network.read_text().replace("types = [email]", "types = [email], strategy = hash"))
    case = 'agent = desk, interactions = [{ text = "I am kim@example.com", response.tools.ran = find_order }]'
    (tmp_path / "tests/real.hocon").write_text(case)
    assert "recorded" in run("test", "--record")
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "2 passed" in run("test")
    assert len(endpoint.requests) == 2


def test_schema_prints_json(run):
    assert json.loads(run("schema"))["$defs"]["Middleware"]["required"] == ["class"]


def test_the_case_and_the_pytest_example_in_the_docs_pass(run, tmp_path, endpoint):
    page = (Path(__file__).parents[2] / "docs/testing.md").read_text("utf-8")
    for title, text in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', page, re.DOTALL):
        (tmp_path / title).parent.mkdir(exist_ok=True)
        (tmp_path / title).write_text(text, "utf-8")
    endpoint.script = [Call("status", {"order": 7}), "Order 7 has shipped."]
    run("test", "--record")
    assert "1 passed" in run("test")
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "neuro_net.testing.plugin"]
    subprocess.run(command, cwd=tmp_path, check=True)
