"""Builds an agent's middleware from its file, and runs it inside LangChain's `create_agent`."""
