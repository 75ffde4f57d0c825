"""Workflows, supervisors and custom graphs.

Each runs in the place of a model, inside an ordinary agent. So middleware, history, sessions and
approvals treat it as they treat any agent, and it needs none of its own.
"""
