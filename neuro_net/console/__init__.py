"""The terminal chat. It knows a server only through the client, and never imports LangChain."""
