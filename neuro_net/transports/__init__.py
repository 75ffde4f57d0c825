"""Translates between wire protocols and the service."""
