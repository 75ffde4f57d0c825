import subprocess
import sys
from pathlib import Path


def test_the_benchmark_runs_and_verifies_each_workload_on_our_server():
    quick = ["--no-peer", "--rounds", "1", "--seconds", "0", "--conversations", "3"]
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks", *quick],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert "| neuro_net, gRPC | neuro_net, HTTP |" in result.stdout
    for workload in ("single", "tree", "stack"):
        assert f"| Server CPU per turn, ms | {workload} |" in result.stdout
