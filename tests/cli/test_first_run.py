import sys

import pytest

QUESTION = "How long is the trip to Mars?"


@pytest.fixture(autouse=True)
def no_registry(project):
    project.registries.rmdir()


def test_without_a_key_the_tour_says_that_it_is_scripted(cli):
    result = cli("chat", "-m", QUESTION, env={"OPENROUTER_API_KEY": "not one that the tour uses"})
    assert result.returncode == 0
    assert "259 days" in result.stdout
    assert "scripted" in result.stderr
    assert "OPENAI_API_KEY" in result.stderr


def test_a_key_in_dotenv_gives_the_real_tour(cli, project, endpoint, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    project.write({".env": "OPENAI_API_KEY=sk-from-dotenv"})
    endpoint.script = ["Far."]
    result = cli("chat", "-m", QUESTION)
    assert (result.returncode, result.stdout, result.stderr) == (0, "Far.\n", "")


def test_a_key_without_its_extra_names_the_extra(cli):
    hide = "import sys; sys.modules['langchain_anthropic'] = None; from neuro_net.cli import main; main()"
    cli.command = (sys.executable, "-c", hide)
    result = cli("chat", "-m", QUESTION, env={"ANTHROPIC_API_KEY": "sk-ant-test"})
    assert result.returncode == 0
    assert "scripted" in result.stderr
    assert "needs the 'anthropic' extra" in result.stderr


def test_the_tour_does_not_fall_back_when_it_is_named(cli):
    result = cli("chat", "tour", "-m", QUESTION)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("OPENAI_API_KEY") == 1
