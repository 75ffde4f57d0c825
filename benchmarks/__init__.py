"""Every measured figure of the project: `python -m benchmarks` writes them into docs/performance.md."""
