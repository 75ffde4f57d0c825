"""Test cases: files that say what to send to a network and what must come back."""
