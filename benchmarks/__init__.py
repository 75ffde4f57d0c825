"""Measures what a server adds to a model's own time, beside neuro-san: `python -m benchmarks`."""
