"""Names, load-time checks and llm_info files."""

import os

import pytest

from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, TurnError
from neuro_net.runtime.models import providers


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, "openai:gpt-5.2"),
        ({"temperature": "0.5", "max_tokens": None}, "openai:gpt-5.2"),
        ({"model": "gpt-4.1-2025-04-14"}, "openai:gpt-4.1-2025-04-14"),
        ({"model_name": "claude-sonnet"}, "anthropic:claude-sonnet-5-5"),
        ({"model_name": "claude-3-7-sonnet"}, "anthropic:claude-3-7-sonnet"),
        ({"model_name": "anthropic:claude-haiku"}, "anthropic:claude-haiku-5-5"),
        ({"class": "openai", "model_name": "claude-sonnet"}, "openai:claude-sonnet"),
        ({"model_name": "gemini-3-flash", "thinking_level": "minimal"}, "gemini:gemini-3-flash-preview"),
        ({"model_name": "google_genai:gemini-9"}, "gemini:gemini-9"),
        ({"model_name": "gemma4:e4b", "reasoning": False}, "ollama:gemma4:e4b"),
        ({"model_name": "ollama:hf.co/a/b:Q4"}, "ollama:hf.co/a/b:Q4"),
        ({"model_name": "gpt-oss:20b"}, "ollama:gpt-oss:20b"),
        ({"model_name": "mistral"}, "ollama:mistral"),
        ({"model_name": "openrouter/free"}, "openrouter:openrouter/free"),
        ({"model_name": "bedrock-claude-sonnet"}, "anthropic-bedrock:global.anthropic.claude-sonnet-5-5"),
        ({"class": "azure-openai", "model_name": "gpt-5.2", "deployment_name": "d"}, "azure-openai:gpt-5.2"),
        ({"model_name": "smol", "openai_api_base": "http://127.0.0.1/v1"}, "openai:smol"),
        ({"model_name": "claude-opus", "openai_api_key": "sly_data"}, "anthropic:claude-opus-5-5"),
        ({"class": "neuro_net.testing.ScriptedModel", "model_name": "m", "script": []}, "ScriptedModel:m"),
    ],
    ids=str,
)
def test_names(models, config, expected):
    model = models.get(config)
    assert f"{model.provider}:{model.model_name}" == expected
    assert model is models.get(dict(config))
    if (provider := providers.find_provider(model.provider)) is None or provider.installed:
        assert models.check(config, Source()) == []


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"temprature": 1}, "did you mean 'temperature'"),
        ({"Temperature": 1}, "did you mean 'temperature'"),
        ({"modelname": "gpt-4o"}, "did you mean 'model_name'"),
        ({"fallback": [{}]}, "did you mean 'fallbacks'"),
        ({"fallbacks": [{}], "max_retrys": 1}, "did you mean 'max_retries'"),
        ({"fallbacks": [[{"model_name": "claude-opus", "temprature": 1}]]}, "did you mean 'temperature'"),
        ({"class": "opnai"}, "did you mean 'openai'"),
        ({"model_name": "opnai:gpt-4o"}, "did you mean 'openai:gpt-4o'"),
        ({"model_name": "smol"}, "cannot tell the provider of the model 'smol'"),
        ({"model_name": "gtp-5.2"}, "did you mean 'gpt-5.2'"),
        ({"model_name": ["gpt-4o"]}, "model_name: Input should be a valid string"),
        ({"temperature": "warm"}, "temperature: Input should be a valid number"),
        ({"request_timeout": -1}, "request_timeout: Input should be greater than 0"),
        ({"logit_bias": 3}, "logit_bias: Input should be a valid dict"),
        ({"openai_api_base": "localhost:8000"}, "openai_api_base must be a URL"),
        ({"fallbacks": "gpt-4o"}, "must be a list"),
        ({"model_name": "bedrock-claude-opus", "base_url": "http://127.0.0.1"}, "ANTHROPIC_BEDROCK_BASE_URL"),
        ({"fallbacks": 3}, "must be a list"),
        ({"fallbacks": [[]]}, "must be a list"),
        ({"fallbacks": ["gpt-4o"]}, "must be an object"),
        ({"class": "nowhere.Model"}, "there is no module 'nowhere'"),
        ({"class": "pathlib.Path"}, "not a LangChain chat model"),
        ({"class": "neuro_net.testing.ScriptedModel", "scrpt": []}, "did you mean 'script'"),
        ({"class": "langchain_core.language_models.FakeListChatModel"}, "needs the argument 'responses'"),
    ],
    ids=str,
)
def test_faults(models, config, message):
    [problem] = models.check(config, Source())
    assert message in problem.message
    assert not problem.warning


@pytest.mark.parametrize(
    "config", [{"top_k": 3}, {"model_name": "gpt-lunna"}, {"fallbacks": [{}], "temperature": 0}], ids=str
)
def test_warnings(models, config):
    assert [problem.warning for problem in models.check(config, Source())] == [True]


def test_a_problem_points_at_its_line(models):
    source = Source(
        line=1, inner={"fallbacks": Source(line=2, inner={1: Source(line=4, inner={"seed": Source(line=5)})})}
    )
    assert [each.line for each in models.check({"fallbacks": [{}, {"seed": "x"}]}, source)] == [5]


async def test_a_missing_extra_is_named_or_skipped(models, endpoint, monkeypatch):
    monkeypatch.setattr(providers, "find_spec", lambda name: name == "langchain_openai" or None)
    os.environ["ANTHROPIC_API_KEY"] = "k"
    claude = {"model_name": "claude-sonnet"}
    assert "neuro-net[anthropic]" in models.check(claude, Source())[0].message
    with pytest.raises(TurnError, match=r"neuro-net\[anthropic\]"):
        await models.get(claude).ainvoke("hi")
    assert models.check({"fallbacks": [claude, {}]}, Source()) == []
    assert (await models.get({"fallbacks": [claude, {}]}).ainvoke("hi")).text == "Answer: hi"


@pytest.mark.parametrize(
    ("url", "responses"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://127.0.0.1/v1", False),
    ],
)
def test_the_host_chooses_the_api(url, responses):
    from neuro_net.runtime.models.direct_backend import with_openai_defaults

    args = with_openai_defaults({"base_url": url})
    assert (args["use_responses_api"], args.get("store")) == (responses, False if responses else None)


async def test_an_llm_info_file(models, endpoint, enter, tmp_path):
    (file := tmp_path / "llm_info.hocon").write_text("""
        house { use_model_name = house-2 }
        house-2 {
          class = local, context_window_size = 4000, max_output_tokens = 1000, modalities { input = [text] }
          price_per_1k_input_tokens = 1, price_per_1k_output_tokens = 2
        }
        "gpt-5.2" { price_per_1k_output_tokens = 0 }
        classes { factories = [], local { extends = openai, args { seed = 1, top_p = 0.1, stop = null } } }
        default_config { model_name = house, prompt_token_fraction = 0.5, seed = 2 }
    """)
    host, view = enter(), models.with_info(file, tmp_path)
    assert view.check({"top_p": 0.2}, Source()) == []
    await view.get({"top_p": 0.2}).ainvoke("hi")
    await view.get({"model_name": "gpt-5.2"}).ainvoke("hi")
    sent = endpoint.requests[0].body
    assert [sent[key] for key in ("model", "seed", "top_p", "max_completion_tokens")] == [
        "house-2",
        2,
        0.2,
        500,
    ]
    assert [usage.cost for _, usage in host.usage] == pytest.approx([0.02, 10 * 1.75e-6])
    assert view.get({}).profile == {"max_input_tokens": 4000}
    assert models.get({}).model_name == "gpt-5.2"


@pytest.mark.parametrize(
    ("text", "message"),
    [("m { max_output_tokens = lots }", "m.max_output_tokens"), ("classes.factories = [a.B]", "dotted path")],
)
def test_a_wrong_llm_info_file(models, tmp_path, text, message):
    (file := tmp_path / "llm_info.hocon").write_text(text)
    with pytest.raises(ConfigError, match=message):
        models.with_info(file, tmp_path)
