import re
import subprocess
from dataclasses import fields
from importlib.metadata import version

import pytest

from neuro_net.config.settings import Settings

OTHER = 'llm_config.model_name = "openai:gpt-5.2"\ntools = [{ name = other, instructions = "Help." }]'
BROKEN = 'tools = [\n  { name = front, instructions = "Help.", tools = [nowhere] }\n]'
TIME_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def imported(result):
    return set(re.findall(r"^import time:.*\| +(\w+)", result.stderr, re.MULTILINE))


def test_version(cli):
    assert cli("--version").stdout == f"neuro-net {version('neuro-net')}\n"


def test_serve_has_a_flag_for_each_setting_and_help_imports_nothing_slow(cli):
    result = cli("serve", "--help", env=TIME_IMPORTS)
    flags = {f"--{each.name.replace('_', '-')}" for each in fields(Settings)} - {"--registry"}
    assert flags <= set(result.stdout.split())
    assert "typer" in imported(result)
    assert not imported(result) & {"asyncio", "grpc", "langchain_core", "prompt_toolkit", "rich"}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["serve", "--grpc-port", "70000"], "--grpc-port (NEURO_NET_GRPC_PORT): "),
        (["serve", "nowhere"], "nowhere"),
        (["chat", "--sly-data", "[1]"], "must be a JSON object"),
        (["chat", "--sly-data", "{'key': 'hunter2'}"], "--sly-data is not JSON"),
        (["chat", "--registry", ".", "--server", "127.0.0.1:1"], "not both"),
        (["list", "--tls"], "need --server"),
        (["chat", "--jsno"], "--json"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(cli, args, message):
    result = cli(*args)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert "hunter2" not in result.stderr


def test_a_flag_beats_the_environment_which_beats_dotenv(desk, cli):
    desk.write({".env": "NEURO_NET_MAX_TURNS=0\nNEURO_NET_MAX_DEPTH=0\nNEURO_NET_MAX_THREADS=0\n"})
    result = cli("serve", "--max-depth", "1", env={"NEURO_NET_MAX_THREADS": "1"})
    assert re.findall(r"NEURO_NET_\w+", result.stderr) == ["NEURO_NET_MAX_TURNS"]


def test_validate_reports_each_problem_by_file_and_line(desk, cli):
    result = cli("validate", env={"OPENAI_API_KEY": ""})
    assert (result.returncode, result.stdout) == (0, "1 network loaded, 0 errors, 0 warnings\n")

    desk.write({"registries/broken.hocon": BROKEN})
    result = cli("validate")
    assert (result.returncode, result.stdout) == (2, "1 network loaded, 1 error, 0 warnings\n")
    assert re.search(r"^registries/broken.hocon:2: .*nowhere", result.stderr, re.MULTILINE)


def test_list_shows_what_a_local_registry_serves(desk, cli):
    desk.write({"registries/broken.hocon": BROKEN})
    result = cli("list")
    assert (result.returncode, result.stdout) == (0, "desk\tAnswers order questions.\n")
    assert "`neuro-net validate`" in result.stderr


def test_chat_never_guesses_between_networks(desk, cli, endpoint):
    desk.write({"registries/other.hocon": OTHER})
    result = cli("chat", "-m", "Hi")
    assert result.returncode == 2
    assert "the networks are: desk, other" in result.stderr
    assert not endpoint.requests


def test_chat_with_a_broken_network_shows_its_problems_once(desk, cli):
    desk.write({"registries/broken.hocon": BROKEN})
    result = cli("chat", "broken", "-m", "Hi")
    assert (result.returncode, result.stdout) == (2, "")
    assert len(re.findall(r"broken.hocon:2: .*nowhere", result.stderr)) == 1


def test_a_remote_console_needs_nothing_of_the_server(desk, cli, endpoint):
    endpoint.script = ["Hello."]
    server = cli.serve()

    result = cli("chat", "--server", server, "-m", "Hi", env=TIME_IMPORTS)
    assert (result.returncode, result.stdout) == (0, "Hello.\n")
    assert "grpc" in imported(result)
    assert not imported(result) & {"langchain", "langchain_core", "langgraph", "pyhocon"}

    assert cli("list", "--server", server).stdout == "desk\tAnswers order questions.\n"

    result = cli("chat", "dsek", "--server", server)
    assert result.returncode == 2
    assert result.stderr == "there is no network 'dsek'; did you mean 'desk'?\nthe networks are: desk\n"


def test_a_server_is_reached_over_tls(desk, cli, require):
    require("openssl")
    make_certificate = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(make_certificate.split(), cwd=desk.root, check=True, capture_output=True)
    server = cli.serve("--tls-cert", "cert.pem", "--tls-key", "key.pem")
    assert cli("list", "--server", server, "--tls-ca", "cert.pem").stdout.startswith("desk\t")
    assert cli("list", "--server", server, "--tls").returncode == 1


def test_an_absent_server_is_named(cli, used_port):
    result = cli("chat", "desk", "--server", f"127.0.0.1:{used_port}", "-m", "Hi")
    assert result.returncode == 1
    assert f"127.0.0.1:{used_port}" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_private_server_ignores_where_the_public_one_listens(desk, cli, endpoint, used_port):
    endpoint.script = ["Hello."]
    public = {"HOST": "not an address", "GRPC_PORT": used_port, "TLS_CERT": "gone.pem", "TLS_KEY": "gone.pem"}
    result = cli("chat", "-m", "Hi", env={f"NEURO_NET_{name}": str(value) for name, value in public.items()})
    assert (result.returncode, result.stdout) == (0, "Hello.\n")
