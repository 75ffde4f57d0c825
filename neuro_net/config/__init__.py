"""Reads registry files and settings into frozen, validated specs."""
