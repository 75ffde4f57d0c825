"""What each section shares: its one option, and its tables."""

import argparse
from collections.abc import Iterable, Sequence

Row = Sequence[str | int | float]


def is_quick(description: str | None) -> bool:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    return bool(parser.parse_args().quick)


def table(header: Sequence[str], rows: Iterable[Row]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *([cell(each) for each in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(value: str | int | float) -> str:
    if isinstance(value, str):
        return value
    digits = 0 if isinstance(value, int) or value >= 100 else 1 if value >= 10 else 2
    return f"{value:z,.{digits}f}"
