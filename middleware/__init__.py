"""Middleware shipped with neuro_net."""
