"""OpenAI's Chat Completions API, with each network that lists `openai` as a model."""

from neuro_net.transports.openai.routes import endpoints

__all__ = ["endpoints"]
