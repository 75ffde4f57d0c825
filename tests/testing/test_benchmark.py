import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "performance.md"


def run(page, *sections):
    command = [sys.executable, "-m", "benchmarks", "--quick", "--page", page, "--only", *sections]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)


def around(page, section):
    before, _, rest = page.read_text(encoding="utf-8").partition(f"<!-- {section} -->")
    inside, _, after = rest.partition(f"<!-- /{section} -->")
    return inside, (before, after)


@pytest.mark.parametrize(
    ("section", "row"),
    [
        ("beside_peers", "| create_agent by hand |"),
        ("cpu_shares", "| LangGraph |"),
        ("protocols", "| Against gRPC | 1.00 |"),
        ("shipped", "| Redaction, 40 KB |"),
        ("sessions", "| 200 sessions: listing all, s |"),
        ("stores", "| Size after 100 turns, MB |"),
        ("sizing", "| On a session | 1 | 2 |"),
        ("growth", "| 2 everything |"),
        ("workflow", "| Loading 200 nodes"),
    ],
)
def test_a_section_rewrites_its_own_table_and_nothing_else(tmp_path, section, row):
    page = Path(shutil.copy(PAGE, tmp_path))
    result = run(page, section)
    assert result.returncode == 0, result.stderr
    inside, outside = around(page, section)
    assert row in inside
    assert inside != around(PAGE, section)[0]
    assert outside == around(PAGE, section)[1]


def test_a_failed_section_is_reported_and_the_next_still_runs(tmp_path):
    (page := tmp_path / "page.md").write_text("<!-- commands -->\n<!-- /commands -->\n")
    result = run(page, "sessions", "commands")
    assert result.returncode == 1
    assert "sessions failed" in result.stderr
    assert "| `neuro-net --help` |" in page.read_text()
