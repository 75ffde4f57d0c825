"""How a command ends: its exit code, and what it says about a bad configuration."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum
from pathlib import Path

from neuro_net.errors import Problem


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_CONFIG = 2


def print_problems(problems: Iterable[Problem]) -> None:
    here = Path.cwd()
    for problem in problems:
        if problem.file and problem.file.is_relative_to(here):
            problem = replace(problem, file=problem.file.relative_to(here))
        print(problem, file=sys.stderr)
