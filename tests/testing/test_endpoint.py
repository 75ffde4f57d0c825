"""What only the endpoint has: HTTP, a thread and a command."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryFile
from threading import Event

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from neuro_net.testing import Call, Reply, ScriptedEndpoint

HI = {"model": "any", "messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture
def endpoint():
    with ScriptedEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def client(endpoint):
    with connect(endpoint.url) as client:
        yield client


def connect(url):
    return openai.OpenAI(base_url=url, api_key="sesame", max_retries=0)


def test_replies_fit_the_types_of_the_openai_package(endpoint, client):
    endpoint.script = lambda _: Reply("One moment.", [Call("add", {"a": 1})])
    ChatCompletion.model_validate(client.chat.completions.create(**HI).to_dict())
    Response.model_validate(client.responses.create(model="any", input="hi").to_dict())
    with client.chat.completions.stream(**HI, stream_options={"include_usage": True}) as stream:
        chunks = [ChatCompletionChunk.model_validate(e.chunk.to_dict()) for e in stream if e.type == "chunk"]
        assert stream.get_final_completion().choices[0].message.tool_calls[0].function.arguments == '{"a":1}'
    assert chunks[-1].usage.total_tokens == 15
    events = TypeAdapter(list[ResponseStreamEvent]).validate_python(
        [event.to_dict() for event in client.responses.create(model="any", input="hi", stream=True)]
    )
    assert events[-1].response.output_text == "One moment."


def test_a_request_keeps_its_body_and_headers(endpoint, client):
    client.responses.create(model="any", instructions="Be brief.", input="hi", temperature=0.5)
    (request,) = endpoint.requests
    assert (request.system, request.last, request.body["temperature"]) == ("Be brief.", "hi", 0.5)
    assert request.headers["authorization"] == "Bearer sesame"


def test_retry_after_is_a_header(endpoint, client):
    endpoint.script = [Reply(status=429, retry_after=2)]
    with pytest.raises(openai.RateLimitError) as caught:
        client.chat.completions.create(**HI)
    assert caught.value.response.headers["retry-after"] == "2"


def test_a_script_that_raises_is_a_refusal_that_says_why(endpoint, client):
    endpoint.script = lambda request: request.results[0]
    with pytest.raises(openai.BadRequestError, match="IndexError"):
        client.chat.completions.create(**HI)


def test_leaving_drops_a_delayed_reply_and_frees_the_port():
    asked = Event()
    endpoint = ScriptedEndpoint(lambda _: asked.set() or Reply("late", delay=3600))

    def ask():
        with connect(endpoint.url) as client:
            client.chat.completions.create(**HI)

    with ThreadPoolExecutor() as pool, endpoint:
        answer = pool.submit(ask)
        assert asked.wait(30)
    assert isinstance(answer.exception(), openai.APIConnectionError)
    socket.create_server(("127.0.0.1", endpoint.port)).close()


def test_the_command_serves_without_langchain():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "neuro_net.testing",
        "--port",
        "0",
        "--delay",
        "0.01",
    ]
    with (
        TemporaryFile() as imports,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=imports) as process,
    ):
        try:
            with connect(process.stdout.readline().decode().strip()) as client:
                assert client.chat.completions.create(**HI).choices[0].message.content == "Answer: hi"
        finally:
            process.terminate()
        imports.seek(0)
        imported = imports.read()
    assert b"aiohttp" in imported
    assert b"langchain" not in imported


def test_the_command_names_a_used_port(endpoint):
    command = [sys.executable, "-m", "neuro_net.testing", "--port", str(endpoint.port)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert f"cannot listen on port {endpoint.port}" in result.stderr
