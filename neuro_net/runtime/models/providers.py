"""The providers that `class` may name. Imports nothing heavy."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

OPENAI_URL = "https://api.openai.com/v1"
CHAT_OPENAI = "langchain_openai.ChatOpenAI"


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    class_path: str
    extra: str | None = None
    keys: tuple[str, ...] = ()
    """Arguments of which a call needs one."""
    variables: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For an argument, the environment variables that stand in for it."""
    renames: dict[str, str] = field(default_factory=dict)
    """Other spellings of the class's arguments."""
    defaults: dict[str, Any] = field(default_factory=dict)
    body: dict[str, str] = field(default_factory=dict)
    """Arguments that OpenAI's client would refuse or rename, with their names in the request."""

    @property
    def package(self) -> str:
        return self.class_path.partition(".")[0]

    @property
    def installed(self) -> bool:
        return find_spec(self.package) is not None

    @property
    def install_hint(self) -> str:
        return f"needs the '{self.extra}' extra: pip install 'neuro-net[{self.extra}]'"

    def environment(self) -> dict[str, str]:
        """The arguments that the environment supplies."""
        return {
            argument: value
            for argument, names in self.variables.items()
            for name in reversed(names)
            if (value := os.environ.get(name, "").strip())
        }


_OPENAI_RENAMES = {
    "openai_api_key": "api_key",
    "openai_api_base": "base_url",
    "openai_organization": "organization",
    "max_completion_tokens": "max_tokens",
    "stop_sequences": "stop",
}
_AWS_VARIABLES: dict[str, tuple[str, ...]] = {"region_name": ("AWS_REGION", "AWS_DEFAULT_REGION")}

PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            "openai",
            CHAT_OPENAI,
            keys=("api_key",),
            variables={
                "api_key": ("OPENAI_API_KEY",),
                "base_url": ("OPENAI_API_BASE", "OPENAI_BASE_URL"),
                "organization": ("OPENAI_ORG_ID", "OPENAI_ORGANIZATION"),
                "openai_proxy": ("OPENAI_PROXY",),
            },
            renames=_OPENAI_RENAMES,
            defaults={"base_url": OPENAI_URL},
        ),
        Provider(
            "anthropic",
            "langchain_anthropic.ChatAnthropic",
            extra="anthropic",
            keys=("api_key", "auth_token"),
            variables={"api_key": ("ANTHROPIC_API_KEY",), "auth_token": ("ANTHROPIC_AUTH_TOKEN",)},
            renames={
                "anthropic_api_key": "api_key",
                "anthropic_auth_token": "auth_token",
                "anthropic_api_url": "base_url",
            },
        ),
        Provider(
            "gemini",
            "langchain_google_genai.ChatGoogleGenerativeAI",
            extra="gemini",
            keys=("api_key", "project"),  # A project means Vertex AI, which uses Google's own credentials.
            variables={"api_key": ("GOOGLE_API_KEY", "GEMINI_API_KEY")},
            renames={"google_api_key": "api_key", "max_output_tokens": "max_tokens"},
        ),
        Provider(
            "azure-openai",
            "langchain_openai.AzureChatOpenAI",
            keys=("api_key", "azure_ad_token"),
            variables={
                "api_key": ("AZURE_OPENAI_API_KEY",),
                "azure_ad_token": ("AZURE_OPENAI_AD_TOKEN",),
                "azure_endpoint": ("AZURE_OPENAI_ENDPOINT",),
                "azure_deployment": ("AZURE_OPENAI_DEPLOYMENT_NAME",),
                "api_version": ("OPENAI_API_VERSION",),
            },
            renames={
                **_OPENAI_RENAMES,
                "deployment_name": "azure_deployment",
                "openai_api_version": "api_version",
            },
            defaults={"api_version": "2025-04-01-preview", "base_url": None, "stream_usage": True},
        ),
        Provider(
            "openrouter",
            CHAT_OPENAI,
            keys=("api_key",),
            variables={"api_key": ("OPENROUTER_API_KEY",), "base_url": ("OPENROUTER_API_BASE",)},
            renames={"openrouter_api_key": "api_key", "openrouter_api_base": "base_url"},
            defaults={"base_url": "https://openrouter.ai/api/v1"},
            body={"openrouter_provider": "provider"}
            | {name: name for name in ("max_tokens", "reasoning", "route", "session_id", "trace")},
        ),
        Provider(
            "nvidia",
            CHAT_OPENAI,
            keys=("api_key",),
            variables={"api_key": ("NVIDIA_API_KEY",), "base_url": ("NVIDIA_BASE_URL",)},
            renames={"nvidia_api_key": "api_key", "nvidia_base_url": "base_url"},
            defaults={"base_url": "https://integrate.api.nvidia.com/v1"},
            body={"max_tokens": "max_tokens"},
        ),
        Provider("ollama", "langchain_ollama.ChatOllama", "ollama", renames={"max_tokens": "num_predict"}),
        # AWS has many sources of credentials, some of them remote, so only a call can tell if there is one.
        Provider("bedrock", "langchain_aws.ChatBedrock", "bedrock", variables=_AWS_VARIABLES),
        Provider(
            "bedrock-converse", "langchain_aws.ChatBedrockConverse", "bedrock", variables=_AWS_VARIABLES
        ),
        Provider(
            "anthropic-bedrock",
            "langchain_aws.ChatAnthropicBedrock",
            extra="bedrock",
            variables=_AWS_VARIABLES,
            renames={"anthropic_api_url": "base_url"},
        ),
    )
}
_OTHER_NAMES = {"azure": "azure-openai", "google-genai": "gemini", "google": "gemini"}


def find_provider(name: str) -> Provider | None:
    """Look a provider up by neuro-san's name for it, or LangChain's."""
    name = name.lower().replace("_", "-")
    return PROVIDERS.get(_OTHER_NAMES.get(name, name))


def providers_with_keys() -> list[str]:
    """The providers whose key is in the environment, in order of preference."""
    return [name for name, each in PROVIDERS.items() if each.environment().keys() & each.keys]
