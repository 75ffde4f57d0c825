"""Opt-in: REAL_MODEL_URL=http://127.0.0.1:8090/v1 make test ARGS=tests/test_real_model.py

REAL_MODEL_NAME and REAL_MODEL_KEY say which model, and with which key.
"""

import os
import socket

import pytest

from neuro_net import Client
from neuro_net.config.settings import Settings
from neuro_net.server import Server

pytestmark = pytest.mark.skipif(not os.environ.get("REAL_MODEL_URL"), reason="REAL_MODEL_URL is not set")

RESOLVE = socket.getaddrinfo

FILES = {
    "registries/weather.hocon": """
        llm_config {
          class = openai, temperature = 0, max_tokens = 200
          model_name = any, model_name = ${?REAL_MODEL_NAME}
          api_key = none, api_key = ${?REAL_MODEL_KEY}
          base_url = ${REAL_MODEL_URL}
        }
        agents = [
          { name = forecaster, instructions = "Use the tool to get the weather, then answer in one sentence."
            tools = [get_weather], allow.to_upstream.sly_data = [asked] }
          { name = get_weather, class = weather.get_weather }
        ]""",
    "coded_tools/weather.py": '''
        from neuro_net import tool

        @tool
        def get_weather(city: str, sly_data) -> str:
            """Get the weather in a city."""
            sly_data["asked"] = city
            return f"It is 17 degrees and raining in {city}."
    ''',
}

# A very small model calls a tool only after an example.
EXAMPLE = {
    "messages": [
        {"role": "user", "text": "What is the weather in Rome?"},
        {
            "role": "assistant",
            "text": "",
            "tool_calls": [{"id": "a", "name": "get_weather", "args": {"city": "Rome"}}],
        },
        {"role": "tool", "text": "It is 25 degrees and sunny in Rome.", "tool_call_id": "a"},
        {"role": "assistant", "text": "It is 25 degrees and sunny in Rome."},
    ]
}


async def test_a_real_model_calls_a_tool_and_streams_its_answer(project, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", RESOLVE)
    project.write(FILES)
    settings = Settings.load(registry=str(project.registries), grpc_port=0)
    async with Server.start(settings) as server, Client(server.grpc_address) as client:
        stream = client.stream("weather", "What is the weather in Oslo?", chat_context=EXAMPLE)
        *events, final = [event async for event in stream]
    tokens = [event.text for event in events if event.type == "token"]
    assert "oslo" in final.sly_data["asked"].lower()
    assert len(tokens) > 1
    assert "".join(tokens).endswith(final.text)
    assert final.usage.model_calls >= 2
    assert final.usage.output_tokens > 0
