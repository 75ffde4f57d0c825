"""Conversations that the server keeps, and the approvals that they wait for."""
