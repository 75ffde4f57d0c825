"""What is known of models by name.

Prices are the standard tier's, from genai-prices 0.4.2. Context sizes are from LangChain's model profiles,
else from genai-prices. They are copied here because importing either takes longer than loading a network.
"""

import re
from dataclasses import dataclass

from langchain_core.messages.ai import UsageMetadata

DEFAULT_MODEL = "gpt-5.2"


@dataclass(frozen=True, slots=True)
class Facts:
    """Prices are in US dollars for a million tokens."""

    max_input_tokens: int | None = None
    input_price: float = 0
    output_price: float = 0
    cache_read_price: float | None = None
    cache_write_price: float | None = None

    def cost(self, usage: UsageMetadata) -> float:
        total = usage["input_tokens"] * self.input_price + usage["output_tokens"] * self.output_price
        if details := usage.get("input_token_details"):
            if self.cache_read_price is not None:
                total += (details.get("cache_read") or 0) * (self.cache_read_price - self.input_price)
            if self.cache_write_price is not None:
                total += (details.get("cache_creation") or 0) * (self.cache_write_price - self.input_price)
        return total / 1e6


FACTS = {
    "gpt-6.1-sol": Facts(1_050_000, 2, 10, 0.1, 2.5),
    "gpt-6-astra": Facts(1_050_000, 10, 50, 1, 12.5),
    "gpt-6-sol": Facts(1_050_000, 2, 10, 0.2, 2.5),
    "gpt-6-luna": Facts(1_050_000, 0.1, 0.5, 0.01, 0.125),
    "gpt-5.6-sol": Facts(1_050_000, 5, 30, 0.5, 6.25),
    "gpt-5.6-terra": Facts(1_050_000, 2, 12, 0.2, 2.5),
    "gpt-5.6-luna": Facts(1_050_000, 0.2, 1.2, 0.02, 0.25),
    "gpt-5.5-pro": Facts(1_050_000, 30, 180),
    "gpt-5.5": Facts(1_050_000, 5, 30, 0.5),
    "gpt-5.4-pro": Facts(1_050_000, 30, 180),
    "gpt-5.4": Facts(1_050_000, 2.5, 15, 0.25),
    "gpt-5.4-mini": Facts(400_000, 0.75, 4.5, 0.075),
    "gpt-5.4-nano": Facts(400_000, 0.2, 1.25, 0.02),
    "gpt-5.2": Facts(272_000, 1.75, 14, 0.175),
    "gpt-5.1": Facts(272_000, 1.25, 10, 0.125),
    "gpt-5": Facts(400_000, 1.25, 10, 0.125),
    "gpt-5-mini": Facts(400_000, 0.25, 2, 0.025),
    "gpt-5-nano": Facts(400_000, 0.05, 0.4, 0.005),
    "gpt-4.1": Facts(1_047_576, 2, 8, 0.5),
    "gpt-4.1-mini": Facts(1_047_576, 0.4, 1.6, 0.1),
    "gpt-4.1-nano": Facts(1_000_000, 0.1, 0.4, 0.025),
    "gpt-4o": Facts(128_000, 2.5, 10, 1.25),
    "gpt-4o-2024-05-13": Facts(128_000, 5, 15),
    "gpt-4o-mini": Facts(128_000, 0.15, 0.6, 0.075),
    "gpt-4-turbo": Facts(128_000, 10, 30),
    "gpt-4": Facts(8_192, 30, 60),
    "gpt-3.5-turbo": Facts(16_385, 0.5, 1.5),
    "o1": Facts(200_000, 15, 60, 7.5),
    "o3": Facts(200_000, 2, 8, 0.5),
    "o3-mini": Facts(200_000, 1.1, 4.4, 0.55),
    "o4-mini": Facts(200_000, 1.1, 4.4, 0.275),
    "claude-fable-5-1": Facts(1_000_000, 10, 50, 0.25, 12.5),
    "claude-fable-5": Facts(1_000_000, 10, 50, 1, 12.5),
    "claude-opus-5-5": Facts(1_000_000, 4, 20, 0.2, 5),
    "claude-opus-5": Facts(1_000_000, 5, 25, 0.5, 6.25),
    "claude-opus-4-8": Facts(1_000_000, 5, 25, 0.5, 6.25),
    "claude-opus-4-7": Facts(1_000_000, 5, 25, 0.5, 6.25),
    "claude-opus-4-6": Facts(1_000_000, 5, 25, 0.5, 6.25),
    "claude-opus-4-5": Facts(200_000, 5, 25, 0.5, 6.25),
    "claude-sonnet-5-5": Facts(1_000_000, 2, 10, 0.1, 2.5),
    "claude-sonnet-5": Facts(1_000_000, 2, 10, 0.2, 2.5),
    "claude-sonnet-4-6": Facts(1_000_000, 3, 15, 0.3, 3.75),
    "claude-sonnet-4-5": Facts(200_000, 3, 15, 0.3, 3.75),
    "claude-haiku-5-5": Facts(1_000_000, 0.1, 0.5, 0.01, 0.125),
    "claude-haiku-4-5": Facts(200_000, 1, 5, 0.1, 1.25),
    "gemini-4-argon": Facts(1_048_576, 4, 20, 0.2),
    "gemini-3.8-flash": Facts(1_048_576, 1.5, 7.5, 0.15),
    "gemini-3.7-flash": Facts(1_048_576, 1.5, 7.5, 0.15),
    "gemini-3.6-flash": Facts(1_048_576, 1.5, 7.5, 0.15),
    "gemini-3.5-flash": Facts(1_048_576, 1.5, 9, 0.15),
    "gemini-3.5-flash-lite": Facts(1_048_576, 0.3, 2.5, 0.03),
    "gemini-3.1-pro-preview": Facts(1_048_576, 2, 12, 0.2),
    "gemini-3.1-pro-preview-customtools": Facts(1_048_576, 2, 12, 0.2),
    "gemini-3.1-flash-lite": Facts(1_048_576, 0.25, 1.5, 0.025),
    "gemini-3-flash-preview": Facts(1_048_576, 0.5, 3, 0.05),
    "gemini-2.5-pro": Facts(1_048_576, 1.5, 7.5, 0.15),
    "gemini-2.5-flash": Facts(1_048_576, 0.3, 2.5, 0.03),
    "gemini-2.5-flash-lite": Facts(1_048_576, 0.1, 0.4, 0.01),
}

# neuro-san's names that no provider knows. A name that its provider does know is sent as it is written.
ALIASES = {
    "gpt-astra": "openai:gpt-6-astra",
    "gpt-luna": "openai:gpt-6-luna",
    "gpt-sol": "openai:gpt-6.1-sol",
    "gpt-terra": "openai:gpt-5.6-terra",
    "claude-fable": "anthropic:claude-fable-5-1",
    "claude-haiku": "anthropic:claude-haiku-5-5",
    "claude-opus": "anthropic:claude-opus-5-5",
    "claude-sonnet": "anthropic:claude-sonnet-5-5",
    "bedrock-claude-fable": "anthropic-bedrock:global.anthropic.claude-fable-5-1",
    "bedrock-claude-haiku": "anthropic-bedrock:global.anthropic.claude-haiku-5-5",
    "bedrock-claude-opus": "anthropic-bedrock:global.anthropic.claude-opus-5-5",
    "bedrock-claude-sonnet": "anthropic-bedrock:global.anthropic.claude-sonnet-5-5",
    "gemini-3-flash": "gemini:gemini-3-flash-preview",
    "gemini-3.1-pro": "gemini:gemini-3.1-pro-preview",
    "gemini-3.1-pro-customtools": "gemini:gemini-3.1-pro-preview-customtools",
    "nvidia-deepseek-r1": "nvidia:deepseek-ai/deepseek-r1",
    "nvidia-llama-3.1-405b-instruct": "nvidia:meta/llama-3.1-405b-instruct",
    "nvidia-llama-3.3-70b-instruct": "nvidia:meta/llama-3.3-70b-instruct",
} | {f"azure-{name}": f"azure-openai:{name}" for name in FACTS if name.startswith(("gpt-", "o"))}

FAMILIES = {
    "ollama": r"((llama|gemma|qwen|phi)[\d.]+|llava|mistral|mistral-nemo|mixtral|deepseek-r1|gpt-oss)(:.+)?",
    "openai": r"(gpt-|chatgpt-|o\d)[^:]*|ft:gpt-.+",
    "anthropic": r"claude-[^:]+",
    "gemini": r"gemini-[^:]+",
    "anthropic-bedrock": r"(\w+\.)?anthropic\.claude-.+",
    "openrouter": r"openrouter/.+",
}


def family_of(model: str) -> str | None:
    """The provider that a bare model name belongs to."""
    return next((provider for provider, names in FAMILIES.items() if re.fullmatch(names, model)), None)


def facts_of(model: str) -> Facts:
    """Look a model up, without the date and the Bedrock affixes that its name may have."""
    plain = re.sub(r"^(\w+\.)?anthropic\.|(-\d{4}-?\d\d-?\d\d)?(-v\d:\d)?$", "", model)
    return FACTS.get(model) or FACTS.get(plain) or Facts()
