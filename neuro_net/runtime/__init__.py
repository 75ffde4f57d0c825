"""Compiles a spec into agents, and runs turns on them."""
